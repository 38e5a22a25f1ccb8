"""--pool: a prior that is estimated from all keys, and the fits that it gives each. See docs/keys.md."""
