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
  # The head goes on along translations like the translator's own, which are the prefixes that it will meet.
  shipped:
    init: segmenting
    lag: {en-de: 2.4, en-fr: 2.85, en-cs: 2.45}
    training:
      objective: lattice
      lattice: &lattice {score: agreement, prior: none, lag_cost: 0.12, band: 8, band_lead: -3}
      teacher: &teachers {en-de: consistent, en-fr: consistent, en-cs: distilled}
      distillation: closest
      teacher_beam: 5
      rewrites: everyday
      pair_weights: {en-fr: 2}
      pairs: 45000
      epochs: 3
      batch_tokens: 1000
      optimizer: adamw
      learning_rate: 3e-3
      warmup: 20
      validate_every: 3
    curves:
      GSiMT: gsimt:threshold=0.1/0.3/0.55/0.75/0.88/0.97
    image_ablation: true

  segmenting:
    init: gsimt
    training: {objective: segmenter, rewrites: everyday, epochs: 2, batch_tokens: 1500, optimizer: adamw, learning_rate: 6e-3, warmup: 30, validate_every: 2, precision: float32}
    curves: {}

  gsimt:
    init: pictured
    training:
      objective: lattice
      lattice: *lattice
      rewrites: everyday
      pairs: 45000
      epochs: 3
      batch_tokens: 1000
      optimizer: adamw
      learning_rate: 6e-3
      warmup: 20
      validate_every: 3
    curves: {}

  pictured:
    init: redistilled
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

  redistilled:
    init: consistent
    mix: {distilled: 0.4}
    policy: wait-k:k=4
    model: {word_dropout: 0}
    training: &distil
      teacher: *teachers
      pair_weights: {en-fr: 1.5, en-cs: 1.5}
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
    init: distilled
    policy: wait-k:k=4
    model: {word_dropout: 0}
    training:
      consistency: 2
      pair_weights: {en-fr: 3, en-cs: 1.8}
      rewrites: everyday
      epochs: 11
      batch_tokens: 2800
      accumulate: 2
      learning_rate: 2.5e-3
      weight_decay: 0.15
      warmup: 50
      validate_every: 2
      keep: last
    curves: {}

  distilled:
    init: translator
    policy: wait-k:k=4
    model: {word_dropout: 0}
    training: {<<: *distil, teacher: translator, pair_weights: {}}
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

  # It has the Transformer's subwords, optimiser and distilled targets, and DETR's regions of the same photographs.
  # dec-od-en-de.yaml tries other last stages.
  dec-od:
    init: dec-od-first
    policy: wait-k:k=4
    model: {word_dropout: 0}
    training: {<<: *distil, teacher: translator, pair_weights: {}, rewrites: null, epochs: 1, learning_rate: 1e-3}
    curves:
      DEC-OD: *lags

  dec-od-first:
    features: {detector: detr, size: 224}
    model: {architecture: gru, width: 320, embedding: 200, encoder_layers: 2, dropout: 0.25, fusion: attention, image_dropout: 0.5}
    policy: wait-k:k=4
    training: {<<: *long, rewrites: null, epochs: 14, learning_rate: 5e-3, warmup: 150, validate_every: 7}
    curves: {}

report: {baseline: DEC-OD, lag: 2.5, published: multi30k}
