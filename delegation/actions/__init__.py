"""Changes to wiring and standing rules. Each checks the actor's role and leaves an audit entry."""
