"""Hosted agents: the model loop, in which each step is saved and each tool passes the same gates as any call."""
