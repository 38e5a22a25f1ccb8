"""The window's rows, and least squares on them."""
