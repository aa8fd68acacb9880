"""Translate protocols and input devices into calls of the services."""
