"""An agent's schedules and triggers."""
