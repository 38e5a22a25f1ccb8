"""The fits that the blend chooses among: a file for each kind, and their table."""
