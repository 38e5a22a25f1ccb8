"""The window of recent rows, and its least-squares fit."""
