# `stopped` holds this run, stopped by a signal in its second system.
data:
  root: .
  source: en
  target: de
  vocabulary: 60
  train: &split {source: t.en, target: t.de, images: t.images}
  valid: *split
features: {file: t.h5}
model: {width: 8, feed_forward: 8, heads: 2, encoder_layers: 1, target_layers: 1, joiner_layers: 1, dropout: 0}
training: {epochs: 120, learning_rate: 3e-2, warmup: 2, validate_every: 60, precision: float32, keep: last}
systems:
  gru:
    model: {architecture: gru, embedding: 8, fusion: encoder}
  concat:
    model: {fusion: concat, image_dropout: 0.5}
