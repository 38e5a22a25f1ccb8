"""The long memory, and keeping it clean."""
