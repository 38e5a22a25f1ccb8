"""The cheap half of the drift test."""
