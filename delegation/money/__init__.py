"""What has been spent, and how much room is left."""
