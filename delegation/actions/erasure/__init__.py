"""Finding and erasing the words of a customer or of a deleted organization."""
