"""Experiments: train and score a list of variants, and tabulate them."""
