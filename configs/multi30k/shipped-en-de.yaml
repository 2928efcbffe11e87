# A model for En-De alone, whose translator takes an optional image. Photographs that the folder lacks are left out.
#   mmsimt train configs/multi30k/shipped-en-de.yaml features.images=PHOTOGRAPHS --out runs/de
#   mmsimt export runs/de --out multi30k-en-de
# With `run` in place of `train`, it also gives the rows of the paper's Table 2 that share this translator.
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
    training: &head
      objective: lattice
      lattice: {zeta: 9, lag_cost: 0.1, band: 8, band_lead: -2, noisy: true}
      pairs: 8000
      epochs: 5
      batch_tokens: 500
      optimizer: adamw
      learning_rate: 5e-3
      warmup: 20
      validate_every: 5
    curves:
      GSiMT: gsimt:threshold=0.1/0.3/0.5/0.62/0.72/0.82/0.93/0.985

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
    curves:
      Wait-k: wait-k:k=1/2/3/4/5
      Adaptive wait-k:
        - adaptive-wait-k:rho_first=0.2/0.4/0.6/0.8/1
        - adaptive-wait-k:rho_first=1,rho_last=0.4
      Consecutive: consecutive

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

  gsimt-poisson:
    init: distilled
    training: {<<: *head, pairs: 4000, lattice: {zeta: 3, noisy: true, band: null}}
    curves: {GSiMT-Poisson: "gsimt:threshold=0.05/0.15/0.3/0.5"}

  gsimt-t5:
    init: distilled
    training: {<<: *head, pairs: 4000, lattice: {zeta: 3, noisy: true, top_k: 5, band: null}}
    curves: {GSiMT-Poisson-T5: "gsimt:threshold=0.05/0.15/0.3/0.5"}

  gsimt-nt:
    init: distilled
    training: {<<: *head, pairs: 4000, lattice: {prior: none, noisy: true, band: null}}
    curves: {GSiMT-NT: gsimt}

  rl:
    init: distilled
    training: {objective: rl, pairs: 3000, epochs: 2, batch_tokens: 300, optimizer: adamw, learning_rate: 1e-3, warmup: 20, validate_every: 2}
    curves: {RL: "rl:threshold=0.2/0.3/0.4/0.5"}

report: {baseline: Wait-k, lag: 3, published: multi30k}
