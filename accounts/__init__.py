"""Who is acting: people, organizations, agents and their keys."""
