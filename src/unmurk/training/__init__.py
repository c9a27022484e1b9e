"""Losses, recipes and one loop for all tasks."""

import os

# By default PyTorch's OpenMP threads spin for milliseconds while they wait for each other. On
# shared cores that takes the time from the very thread that they wait for. OpenMP reads these
# settings when PyTorch is imported.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ["OMP_WAIT_POLICY"] = "PASSIVE"
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")  # A short spin keeps idle cores fast.
