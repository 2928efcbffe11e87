base: data.yaml

data:
  pairs: [en-de, en-fr, en-cs]
  vocabulary: 12000

model:
  width: 256
  feed_forward: 512
  dropout: 0.2
  word_dropout: 0.05

systems:
  first:
    policy: wait-k:k=4
    training:
      epochs: 9
      batch_tokens: 2800
      accumulate: 2
      learning_rate: 4e-3
      schedule: constant
      weight_decay: 0.15
      validate_every: 3
      keep: last
    curves: {}

  translator:
    init: first
    policy: wait-k:k=4
    training:
      rewrites: everyday
      epochs: 24
      batch_tokens: 2800
      accumulate: 2
      learning_rate: 3.3e-3
      weight_decay: 0.15
      warmup: 30
      validate_every: 4
      keep: last
    curves: {}

  dec-od-first:
    features: {detector: detr, size: 224}
    model: {architecture: gru, width: 320, embedding: 200, encoder_layers: 2, dropout: 0.25, fusion: attention, image_dropout: 0.5}
    policy: wait-k:k=4
    training:
      epochs: 14
      batch_tokens: 2800
      accumulate: 2
      learning_rate: 5e-3
      weight_decay: 0.15
      validate_every: 7
      keep: last
    curves: {}
