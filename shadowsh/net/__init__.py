"""A cell's network: its interface, resolver and relay."""
