"""The `planetree` command."""
