"""Checking structured input with Pydantic, and explaining what is wrong with it."""
