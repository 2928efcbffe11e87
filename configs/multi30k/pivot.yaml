# French to English, to stream into `multi30k`, and French to German directly. Both start from that model.
#   mmsimt run configs/multi30k/pivot.yaml --out runs/pivot
base: data.yaml

data:
  pairs: [fr-en, fr-de]
  vocabulary: 12000

model: {width: 256, feed_forward: 512, dropout: 0.2}

systems:
  french:
    init: translator
    lag: 2.5
    training:
      objective: lattice
      lattice: {score: agreement, prior: none, lag_cost: 0.12, band: 8, band_lead: -3}
      pairs: 20000
      epochs: 3
      batch_tokens: 1000
      optimizer: adamw
      learning_rate: 6e-3
      warmup: 20
      validate_every: 3
    curves:
      GSiMT: gsimt:threshold=0.1/0.3/0.55/0.75/0.88/0.97

  translator:
    init: multi30k
    policy: wait-k:k=4
    training: {epochs: 3, batch_tokens: 2800, learning_rate: 2.5e-3, weight_decay: 0.15, warmup: 50, validate_every: 3}
    curves: {Consecutive: consecutive}
