"""Training dehazers: from pairs, from unpaired folders, or from both."""
