"""Cells, labels and columns: the one form that rows have in memory."""
