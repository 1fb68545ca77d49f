"""The life of calls and questions. All of it is synchronous and waits on no network."""
