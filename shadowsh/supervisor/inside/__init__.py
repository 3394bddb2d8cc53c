"""Answering the verbs that the jail may call. All that arrives here is untrusted."""
