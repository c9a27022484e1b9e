"""Each architecture, defined once, in PyTorch."""
