"""A file for each command, and the table of them all."""
