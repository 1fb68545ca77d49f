"""The agent tools, defined once for the MCP edge and for hosted models."""
