# Our recipe at a size for 2 cores, on at most 55,000 pairs.
base: ours.yaml
data: {vocabulary: 6000, max_pieces: 100}
model: {width: 192, feed_forward: 384, heads: 4, encoder_layers: 3, target_layers: 2, joiner_layers: 3, dropout: 0.05}
training: {pairs: 55000, epochs: 3, batch_tokens: 3000, learning_rate: 5e-3, warmup: 150, validate_every: 3}
systems:
  gsimt:
    training: {lattice: {band: null}, pairs: 1200, epochs: 8, learning_rate: 5e-3, validate_every: 8}
    curves: {GSiMT: "gsimt:threshold=0.15/0.3/0.4/0.45/0.5/0.7"}
  translator:
    curves: {Wait-k: "wait-k:k=1/3/5/7"}
