"""Typed experiment configs. Nothing here imports torch, so a mistake is reported at once."""
