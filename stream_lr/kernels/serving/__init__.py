"""Scores the candidates at the ages at which readers use them, and blends them."""
