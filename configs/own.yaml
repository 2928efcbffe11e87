# GSiMT against wait-k on your own text. `mmsimt data split` writes a config that starts from this one.
data:
  source: en
  target: de
  train: {source: "train.{source}", target: "train.{target}"}
  valid: {source: "valid.{source}", target: "valid.{target}"}
  test: {source: "test.{source}", target: "test.{target}"}

systems:
  gsimt:
    init: translator
    training:
      objective: lattice
      lattice: {zeta: 9, lag_cost: 0.1}
      pairs: 6000
      epochs: 5
      batch_tokens: 500
      optimizer: adamw
      warmup: 20
    curves: {GSiMT: "gsimt:threshold=0.15/0.3/0.5/0.7/0.85"}

  translator:
    curves: {Wait-k: "wait-k:k=1/2/3/5"}

report: {baseline: Wait-k}
