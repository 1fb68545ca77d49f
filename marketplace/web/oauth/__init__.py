"""OAuth for MCP clients: discovery, consent and revoking."""
