"""See, and find things, in darkness and haze."""
