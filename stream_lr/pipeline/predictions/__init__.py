"""Scoring rows before they are learned, and joining them with late labels."""
