"""Training examples from audio recordings."""
