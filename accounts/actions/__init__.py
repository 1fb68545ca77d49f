"""Every change to an account. Each takes the actor, checks their role and leaves an audit entry."""
