"""One fit of a whole file: `stream-lr fit`."""
