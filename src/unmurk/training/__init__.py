"""Losses, recipes and one loop for all tasks."""
