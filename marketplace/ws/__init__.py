"""The websocket edge."""
