"""Where results go: each module holds one kind of sink."""
