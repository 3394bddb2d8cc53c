"""A shell that runs every command in a jail, over a copy-on-write view of the project."""

__version__ = "0.1.0"
