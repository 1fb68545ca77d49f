"""Budgets, orders and statements."""
