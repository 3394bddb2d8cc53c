"""Thin typed wrappers of system calls. Knows nothing of the product."""
