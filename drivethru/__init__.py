"""What is on offer, and to whom. Only `drivethru.sdk` is public."""
