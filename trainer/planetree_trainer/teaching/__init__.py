"""Teaching sets: small sets of examples from which 1-NN reproduces a shape exactly."""
