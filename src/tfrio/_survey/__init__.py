"""Finding out what records hold: their tightest schema, their figures, and their pictures."""
