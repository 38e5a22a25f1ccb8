"""The fits that step row by row."""
