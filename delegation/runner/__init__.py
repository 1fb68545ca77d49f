"""The event loop's side: the worker, its steps, the backends that they load, and the background jobs."""
