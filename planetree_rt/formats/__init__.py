"""File formats, as arrays and plain data. This package knows no tree or model class."""
