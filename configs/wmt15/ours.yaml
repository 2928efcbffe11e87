# Our recipe at the paper's size: multi-path pretraining with Muon, and the confidence head. Lag counts words.
base: data.yaml

training:
  epochs: 10
  batch_tokens: 8192
  learning_rate: 1.5e-3
  weight_decay: 0.05
  warmup: 1000
  max_k: 10

systems:
  gsimt:
    init: translator
    training:
      objective: lattice
      lattice: {zeta: 12, lag_cost: 0.05}
      pairs: 200000
      epochs: 2
      batch_tokens: 1000
      optimizer: adamw
      learning_rate: 3e-3
      warmup: 20
      keep: last
    curves:
      GSiMT: gsimt:threshold=0.1/0.3/0.5/0.7/0.9

  translator:
    policy: wait-k:k=5
    curves:
      Wait-k: wait-k:k=1/3/5/7/9
      Consecutive: consecutive

report: {baseline: Wait-k, lag: 5}
