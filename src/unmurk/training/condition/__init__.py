"""Training the check behind `--mode auto`."""
