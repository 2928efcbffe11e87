data:
  root: .
  pairs: [en-de, de-en]
  vocabulary: 60
  train: &split {source: "t.{source}", target: "t.{target}", images: t.images}
  valid: *split
features: {file: t.h5}
model: {width: 8, feed_forward: 8, heads: 2, encoder_layers: 1, target_layers: 1, joiner_layers: 1, dropout: 0}
training: {epochs: 150, validate_every: 150, warmup: 5, learning_rate: 0.03, precision: float32, objective: consecutive}
systems:
  tiny:
    init: text
    policy: consecutive
    model: {fusion: prior}
    training: {objective: lattice, epochs: 1}
  text: {curves: {}}
