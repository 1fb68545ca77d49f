"""The pages for standing answers and standing approvals."""
