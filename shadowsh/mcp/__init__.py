"""`shadow mcp`: the jail as tools, for an agent that cannot be started inside it."""
