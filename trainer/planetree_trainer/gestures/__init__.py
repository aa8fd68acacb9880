"""Training and scoring of gesture models."""
