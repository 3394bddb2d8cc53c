"""Text for a terminal, which the front ends and the supervisor both make."""
