"""Accounts, organizations and their settings."""
