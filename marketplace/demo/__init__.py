"""The demo's rule-based agents and their manifest. The platform knows nothing of them."""
