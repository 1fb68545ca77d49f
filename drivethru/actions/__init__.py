"""Every change to what is on offer. Each takes the actor, checks their role and leaves an audit entry."""
