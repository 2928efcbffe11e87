"""The Hidden Markov Transformer (Zhang and Feng 2023)."""
