"""A model as readers get it."""
