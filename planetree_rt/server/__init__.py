"""The OSC server."""
