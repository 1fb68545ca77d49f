"""Plumbing with no domain words."""
