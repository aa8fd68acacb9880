"""The operations on served models, independent of any protocol."""
