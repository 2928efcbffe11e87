# The shipped En-De model against wait-k, adaptive wait-k and DEC-OD, on the same text and photographs.
#   mmsimt run configs/multi30k/baselines-en-de.yaml features.images=PHOTOGRAPHS --out runs/de
base: shipped-en-de.yaml

systems:
  gsimt:
    curves:
      GSiMT: gsimt:threshold=0.1/0.3/0.5/0.62/0.72/0.85/0.93/0.98/0.995

  distilled:
    curves:
      Wait-k: wait-k:k=1/2/3/4/5
      Adaptive wait-k:
        - adaptive-wait-k:rho_first=0.2/0.4/0.6/0.8/1
        - adaptive-wait-k:rho_first=1,rho_last=0.4/0.7
      Consecutive: consecutive

  # Its second stage has the Transformer's dropout and distilled targets.
  dec-od:
    init: dec-od-first
    model: {dropout: 0.25, word_dropout: 0}
    policy: wait-k:k=4
    training:
      teacher: translator
      distillation: closest
      epochs: 8
      batch_tokens: 3000
      learning_rate: 2e-3
      weight_decay: 0.15
      warmup: 30
      validate_every: 4
    curves:
      DEC-OD: wait-k:k=1/2/3/4/5
      DEC-OD, adaptive wait-k:
        - adaptive-wait-k:rho_first=0.2/0.6/1
        - adaptive-wait-k:rho_first=1,rho_last=0.7

  dec-od-first:
    model: {architecture: gru, width: 320, embedding: 200, encoder_layers: 2, dropout: 0.4, fusion: attention}
    policy: wait-k:k=4
    training: {epochs: 24, batch_tokens: 3000, learning_rate: 5e-3, weight_decay: 0.15, validate_every: 4}
    curves: {}

report: {baseline: Wait-k, lag: 2.58, published: multi30k}
