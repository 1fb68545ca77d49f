"""Using the database: from the event loop, in batches, and without the ORM where every call would pay for it."""
