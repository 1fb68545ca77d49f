"""Standing answers and standing approvals: writing them, and matching them to questions and calls."""
