"""Training the low-light networks."""
