"""The A2A edge."""
