# The single-pair En-De recipe, changed in one thing at a time, on the validation set.
#   mmsimt run configs/multi30k/ablation-en-de.yaml features.images=PHOTOGRAPHS --out runs/ablation
base: shipped-en-de.yaml
data: {test: null}

systems:
  shipped: null
  gsimt-poisson: null
  gsimt-t5: null
  gsimt-nt: null
  rl: null

  gsimt:
    init: distilled
    training: &head
      objective: lattice
      lattice: &lattice {zeta: 9, lag_cost: 0.1, band: 8, band_lead: -2, noisy: true}
      pairs: 8000
      epochs: 5
      batch_tokens: 500
      optimizer: adamw
      learning_rate: 5e-3
      warmup: 20
      validate_every: 5
    curves: {GSiMT: &thresholds "gsimt:threshold=0.3/0.5/0.65/0.78/0.9"}

  undistilled:
    init: translator
    training: *head
    curves: {No distillation: *thresholds}

  references:
    init: more-references
    training: *head
    curves: {The references in place of the closest translations: *thresholds}

  more-references:
    init: translator
    policy: wait-k:k=4
    model: {word_dropout: 0}
    training: &more {epochs: 2, batch_tokens: 3000, learning_rate: 5e-4, weight_decay: 0.15, warmup: 30, validate_every: 2}
    curves: {}

  added:
    init: more-added
    training: *head
    curves: {The best translations added to the references: *thresholds}

  more-added:
    init: translator
    policy: wait-k:k=4
    model: {word_dropout: 0}
    training: {<<: *more, teacher: translator}
    curves: {}

  quiet:
    init: distilled
    training: {<<: *head, lattice: {<<: *lattice, noisy: false}}
    curves: {Scores without dropout: "gsimt:threshold=0.5/0.65/0.78/0.9/0.96"}

  poisson:
    init: distilled
    training: {<<: *head, lattice: {<<: *lattice, zeta: 3, lag_cost: 0}}
    curves: {The paper's prior: "gsimt:threshold=0.02/0.05/0.15/0.3/0.5"}

  linear:
    init: distilled
    model: {action_head: linear}
    training: *head
    curves: {The paper's linear head: "gsimt:threshold=0.3/0.4/0.5/0.6/0.7"}

report: {baseline: GSiMT, lag: 2.5, published: null}
