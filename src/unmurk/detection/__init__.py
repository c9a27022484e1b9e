"""What surrounds a detecting network: letterbox, suppression, results and drawing."""
