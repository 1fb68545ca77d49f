"""Work that starts by itself: schedules and signed triggers."""
