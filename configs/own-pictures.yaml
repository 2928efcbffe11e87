# As own.yaml, with an adapter that adds the picture to the finished translator.
base: own.yaml

data:
  train: {images: train.images}
  valid: {images: valid.images}
  test: {images: test.images}

features: {detector: siglip}

systems:
  gsimt:
    init: pictured
    image_ablation: true

  pictured:
    init: translator
    model: {fusion: adapter}
    training: {objective: anticipation, prior: {mismatched: 0.05}, epochs: 6, batch_tokens: 1000, learning_rate: 3e-3, warmup: 20, validate_every: 6}
    curves: {}
