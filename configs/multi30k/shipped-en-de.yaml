base: data.yaml
features:
  size: 224
model:
  dropout: 0.25
  word_dropout: 0.05
  fusion: concat
  image_dropout: 0.5
systems:
  translator:
    policy: wait-k:k=4
    training:
      epochs: 44
      batch_tokens: 3000
      learning_rate: 5e-3
      weight_decay: 0.15
      validate_every: 4
      keep: last
