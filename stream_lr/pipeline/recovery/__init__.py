"""Checkpoints, and the orders and resets that use them."""
