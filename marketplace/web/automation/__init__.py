"""An agent's schedules, triggers and hooks."""
