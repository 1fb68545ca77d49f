"""The only cache of the rows that decide what a caller may do. `fast_queries` reads through it.

It exists only for speed. Measured side by side, it saves about an eighth of a call's CPU on SQLite, and a fifth on
PostgreSQL. A site uses the one module that is for its database. Before a kept row is used, that module asks the
database whether the row could have changed, so no code that writes has to clear anything.
"""
