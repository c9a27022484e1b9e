"""Fitting the check behind `--mode auto`. Run it with `python -m unmurk.training.condition`."""
