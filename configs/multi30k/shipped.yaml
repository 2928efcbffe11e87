# The shipped model `multi30k`, for three pairs and an optional picture, beside wait-k and DEC-OD.
# Photographs that the folder lacks are left out.
#   mmsimt run configs/multi30k/shipped.yaml features.images=PHOTOGRAPHS --out runs/multi30k
#   mmsimt export runs/multi30k --out multi30k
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
  shipped:
    init: gsimt
    lag: {en-de: 2.4, en-fr: 2.85, en-cs: 2.45}
    training: {objective: segmenter, rewrites: everyday, epochs: 2, batch_tokens: 1500, optimizer: adamw, learning_rate: 6e-3, warmup: 30, validate_every: 2, precision: float32}
    curves: {}

  gsimt:
    init: pictured
    training:
      objective: lattice
      lattice: {score: agreement, prior: none, lag_cost: 0.12, band: 8, band_lead: -3}
      rewrites: everyday
      pairs: 45000
      epochs: 3
      batch_tokens: 1000
      optimizer: adamw
      learning_rate: 6e-3
      warmup: 20
      validate_every: 3
    curves:
      GSiMT: gsimt:threshold=0.1/0.3/0.55/0.75/0.88/0.97
    image_ablation: true

  pictured:
    init: distilled
    features: {detector: siglip}
    model: {fusion: adapter}
    training:
      objective: anticipation
      options: {reference_share: 0.2}
      prior: {mismatched: 0.05}
      epochs: 2
      batch_tokens: 2000
      learning_rate: 3e-3
      warmup: 20
      validate_every: 2
    curves: {}

  distilled:
    init: consistent
    policy: wait-k:k=4
    model: {word_dropout: 0}
    training: &distil
      teacher: consistent
      distillation: closest
      teacher_beam: 5
      rewrites: everyday
      epochs: 2
      batch_tokens: 2800
      learning_rate: 4e-4
      weight_decay: 0.15
      warmup: 30
      validate_every: 2
    curves:
      Wait-k: &lags wait-k:k=1/2/3/4
      Adaptive wait-k: adaptive-wait-k:rho_first=0.2/0.6/1
      Consecutive: consecutive

  consistent:
    init: translator
    policy: wait-k:k=4
    model: {word_dropout: 0}
    training:
      consistency: 2
      pair_weights: {en-fr: 2.5, en-cs: 1.5}
      rewrites: everyday
      epochs: 12
      batch_tokens: 2800
      accumulate: 2
      learning_rate: 2.5e-3
      weight_decay: 0.15
      warmup: 50
      validate_every: 2
      keep: last
    curves: {}

  translator:
    init: first
    policy: wait-k:k=4
    training: &long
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

  first:
    policy: wait-k:k=4
    training: {<<: *long, rewrites: null, epochs: 9, learning_rate: 4e-3, schedule: constant, warmup: 150, validate_every: 3}
    curves: {}

  # It has the Transformer's subwords and optimiser, and DETR's regions of the same photographs. Its last stage, for
  # one pair and with R-Drop, is the best that dec-od-en-de.yaml found.
  dec-od-de: &dec-od
    init: dec-od-first
    data: {pairs: [en-de]}
    policy: wait-k:k=3
    training: {consistency: 2, epochs: 2, batch_tokens: 2800, learning_rate: 1.5e-3, weight_decay: 0.15, warmup: 30, validate_every: 2}
    curves:
      DEC-OD: *lags

  dec-od-fr: {<<: *dec-od, data: {pairs: [en-fr]}}
  dec-od-cs: {<<: *dec-od, data: {pairs: [en-cs]}}

  dec-od-first:
    features: {detector: detr, size: 224}
    model: {architecture: gru, width: 320, embedding: 200, encoder_layers: 2, dropout: 0.25, fusion: attention, image_dropout: 0.5}
    policy: wait-k:k=4
    training: {<<: *long, rewrites: null, epochs: 14, learning_rate: 5e-3, warmup: 150, validate_every: 7}
    curves: {}

report: {baseline: DEC-OD, lag: 2.5, published: multi30k}
