"""Networks that map a source prefix and a target prefix to a state."""
