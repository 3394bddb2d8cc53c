"""From configuration to policy to a running cell."""
