"""The copy-on-write view of the project."""
