"""Information-transport-based simultaneous translation (Zhang and Feng 2022)."""
