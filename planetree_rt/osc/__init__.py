"""OSC messages, their arguments, and peer addresses."""
