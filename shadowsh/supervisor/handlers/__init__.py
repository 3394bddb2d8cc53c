"""The handler of each verb in protocol/verbs.py. Importing this package registers them all."""

from shadowsh.supervisor.handlers import applying, changing, looking, ports, settings, shell, states

__all__ = ["applying", "changing", "looking", "ports", "settings", "shell", "states"]
