"""Everything that draws on, or reads from, a person's terminal."""
