"""Work that the jail wrote outside every root. It is never applied, so it must never go unsaid."""
