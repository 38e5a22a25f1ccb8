"""--discover: a model grows bends and products as it learns, and retires those that stop helping."""
