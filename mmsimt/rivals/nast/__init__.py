"""The non-autoregressive streaming Transformer (Ma et al. 2023)."""
