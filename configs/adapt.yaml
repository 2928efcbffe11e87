# What `mmsimt adapt` runs. It gives data.root, the languages, the translator as `init`, and the wanted `lag`.
# Neither stage looks at the training targets, so the source stands in for them.
data:
  source: en
  target: de
  tokenized: false
  train: {source: train, target: train}
  valid: {source: valid, target: valid}

systems:
  adapted:
    init: segmenting
    training:
      objective: adapt
      head_options: {compares: true}
      pairs: 700
      epochs: 10
      batch_tokens: 2000
      optimizer: adamw
      learning_rate: 6e-3
      warmup: 20
      validate_every: 10
    curves: {}

  segmenting:
    init: hf:google-t5/t5-small
    policy: consecutive
    training: {objective: segmenter, epochs: 3, batch_tokens: 4000, optimizer: adamw, learning_rate: 6e-3, warmup: 30, validate_every: 3, precision: float32}
    curves: {}
