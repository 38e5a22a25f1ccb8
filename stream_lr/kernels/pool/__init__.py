"""With --pool: each key's sums in the terms of all keys, and the fit that they and the prior give."""
