"""Django's SQLite backend, with a fair write lock and with commits that several jobs can share."""
