# The default band against all cells: a new action head for the shipped translator, on two pairs with three seeds.
#   mmsimt run configs/multi30k/band.yaml --out runs/band
base: data.yaml

repeats: 3
data: {test: null}

systems:
  band-de: &band
    init: headless
    data: {pairs: [en-de]}
    model: {action_head: confidence}
    training: &training
      objective: lattice
      lattice: {zeta: 9, lag_cost: 0.1, noisy: true}
      pairs: 2500
      epochs: 6
      validate_every: 6
      batch_tokens: 1000
      optimizer: adamw
      learning_rate: 6e-3
      warmup: 20
    curves:
      Band: &thresholds gsimt:threshold=0.3/0.55/0.75

  all-de: &all
    <<: *band
    training: {<<: *training, lattice: {zeta: 9, lag_cost: 0.1, noisy: true, band: null}}
    curves:
      All cells: *thresholds

  band-fr: {<<: *band, data: {pairs: [en-fr]}}
  all-fr: {<<: *all, data: {pairs: [en-fr]}}

  # Asking for another kind of action head drops the one that was shipped.
  headless:
    init: multi30k
    model: {action_head: linear, fusion: none}
    data: {pairs: [en-de, en-fr]}
    policy: wait-k
    training: {objective: segmenter, pairs: 100, epochs: 1}
    curves: {}

report: {baseline: All cells, lag: 2.5}
