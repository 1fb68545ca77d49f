"""Sharing threads fairly, and passing messages between threads and processes."""
