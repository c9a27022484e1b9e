"""What surrounds a restoring network: the condition check and the classical methods."""
