"""Read-only figures and suggestions, worked out from past calls and questions."""
