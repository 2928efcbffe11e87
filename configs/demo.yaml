# A drawn corpus of pictures with captions (mmsimt/data/shapes.py). It needs no download and no GPU.
data:
  corpus: shapes
  source: en
  target: de
  tokenized: true
  vocabulary: 400
  train: {source: train.en, target: train.de, images: train.images}
  valid: {source: valid.en, target: valid.de, images: valid.images}
  test: {source: test.en, target: test.de, images: test.images}

features:
  detector: tiny

model:
  width: 64
  feed_forward: 128
  encoder_layers: 2
  target_layers: 1
  joiner_layers: 2
  dropout: 0.05
  fusion: attention

training:
  epochs: 6
  batch_tokens: 400
  learning_rate: 1e-2
  warmup: 20
  validate_every: 3

systems:
  gsimt:
    init: translator
    training:
      objective: lattice
      lattice: {zeta: 3, lag_cost: 0.2}
      optimizer: adamw
      epochs: 4
    curves:
      GSiMT: gsimt:threshold=0.1/0.5/0.9
    image_ablation: true

  translator:
    model: {image_dropout: 0.1}
    training: {max_k: 4}
    curves:
      Wait-k: wait-k:k=1/2/3/4/5

  dec-od:
    model: {architecture: gru, embedding: 48, encoder_layers: 2}
    training: {max_k: 4}
    curves:
      DEC-OD: wait-k:k=1/2/3/4/5

report:
  baseline: DEC-OD
  lag: 2.5
