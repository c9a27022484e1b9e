"""Find a model file and run it."""
