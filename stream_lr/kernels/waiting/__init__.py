"""Rows that wait for their labels."""
