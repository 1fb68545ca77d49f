"""What is happening: calls, their chains and their questions."""
