"""A capability's arguments, as a stranger's JSON Schema describes them: to read on a listing, and to fill in."""
