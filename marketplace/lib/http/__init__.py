"""Receiving and sending HTTP requests."""
