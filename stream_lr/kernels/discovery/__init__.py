"""The arithmetic of a search for terms. Only a run with --discover compiles it."""
