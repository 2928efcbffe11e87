# Each way to learn a policy, on the one translator of rivals-en-de.yaml.
#   mmsimt run configs/multi30k/policies-en-de.yaml --out runs/rivals
base: rivals-en-de.yaml

systems:
  hmt: null
  hmt-early: null
  hmt-late: null
  itst: null
  itst-early: null
  itst-start: null
  nast: null
  nast-ctc: null
  dec-od: null
  dec-od-start: null

  likelihood:
    init: translator
    training: &head
      objective: lattice
      lattice: {zeta: 9, lag_cost: 0.1, noisy: true}
      epochs: 4
      batch_tokens: 4000
      optimizer: adamw
      warmup: 20
    curves:
      GSiMT, by likelihood: &thresholds gsimt:threshold=0.02/0.05/0.15/0.3/0.5/0.7/0.85/0.95

  poisson:
    init: translator
    training: &poisson {<<: *head, lattice: {zeta: 3, noisy: true, band: null}}
    curves:
      GSiMT-Poisson: *thresholds

  t5:
    init: translator
    training: {<<: *head, lattice: {zeta: 3, top_k: 5, noisy: true, band: null}}
    curves:
      GSiMT-Poisson-T5: *thresholds

  linear:
    init: translator
    model: {action_head: linear}
    training: *poisson
    curves:
      GSiMT-Poisson, linear head: *thresholds

  rl:
    init: translator
    training: {objective: rl, pairs: 12000, epochs: 1, batch_tokens: 800, optimizer: adamw, learning_rate: 1.5e-3, warmup: 20}
    curves:
      RL: rl:threshold=0.1/0.2/0.3/0.4/0.5/0.6/0.7

  units:
    init: translator
    training: {objective: meaningful-unit, pairs: 12000, epochs: 5, batch_tokens: 2000, optimizer: adamw, learning_rate: 3e-3, warmup: 20}
    curves:
      Meaningful unit: meaningful-unit:threshold=0.2/0.35/0.5/0.6/0.7/0.8

report: {baseline: GSiMT}
