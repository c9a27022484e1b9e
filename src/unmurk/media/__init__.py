"""Photos, video and streams, in and out."""
