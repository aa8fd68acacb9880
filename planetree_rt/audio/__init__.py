"""Live audio capture in a child process, and a synthesised drum kit."""
