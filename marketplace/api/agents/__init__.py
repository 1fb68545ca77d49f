"""The routes that manage an agent."""
