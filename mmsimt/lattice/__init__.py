"""The GSiMT lattice."""
