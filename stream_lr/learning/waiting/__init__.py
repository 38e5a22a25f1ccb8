"""Owns the rows that wait for labels, and the labels that wait for rows."""
