"""One exact solver for each kind of separator. Each operates on a coreset."""
