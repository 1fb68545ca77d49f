"""A2A, MCP and questions on the wire. The server and the Python client both use this, and it needs no Django."""
