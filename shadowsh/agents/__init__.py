"""Agents: their profiles, their homes in the jail, and the shims for those that stay outside."""
