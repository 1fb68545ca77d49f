"""Rows as one reader may see them. What is hidden from whom is decided here, for every edge."""
