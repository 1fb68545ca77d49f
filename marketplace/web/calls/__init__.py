"""Making calls in the playground, and seeing what became of them."""
