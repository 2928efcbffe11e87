# The text-only GRU under wait-3 for 5 epochs: the check of our baseline against pysimt's.
base: data.yaml
model: {architecture: gru, width: 320, embedding: 200, encoder_layers: 2, dropout: 0.3}
systems:
  gru:
    training: {objective: wait-k, k: 3, epochs: 5}
