# The shipped model, which takes an optional image. Photographs that the folder lacks are left out.
#   mmsimt train configs/multi30k/shipped-en-de.yaml features.images=PHOTOGRAPHS --out runs/de
#   mmsimt export runs/de --out multi30k-en-de
base: data.yaml

features:
  size: 224

model:
  dropout: 0.25
  word_dropout: 0.05
  fusion: concat
  image_dropout: 0.5

systems:
  shipped:
    init: gsimt
    policy: gsimt:threshold=0.72
    training: {objective: segmenter, epochs: 5, batch_tokens: 1500, optimizer: adamw, learning_rate: 6e-3, warmup: 30, validate_every: 5, precision: float32}
    curves: {}

  gsimt:
    init: distilled
    training:
      objective: lattice
      lattice: {zeta: 9, lag_cost: 0.1, band: 8, noisy: true}
      pairs: 8000
      epochs: 5
      batch_tokens: 500
      optimizer: adamw
      learning_rate: 5e-3
      warmup: 20
      validate_every: 5
    curves: {}

  distilled:
    init: translator
    policy: wait-k:k=4
    model: {word_dropout: 0}
    training:
      teacher: translator
      distillation: closest
      epochs: 2
      batch_tokens: 3000
      learning_rate: 5e-4
      weight_decay: 0.15
      warmup: 30
      validate_every: 2
      keep: last
    curves: {}

  translator:
    policy: wait-k:k=4
    training:
      epochs: 44
      batch_tokens: 3000
      learning_rate: 5e-3
      weight_decay: 0.15
      validate_every: 4
      keep: last
    curves: {}
