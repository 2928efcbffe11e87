# The single-pair En-De model against wait-k, adaptive wait-k and DEC-OD, on the same text and photographs.
#   mmsimt run configs/multi30k/baselines-en-de.yaml features.images=PHOTOGRAPHS --out runs/de
base: shipped-en-de.yaml

systems:
  gsimt-poisson: null
  gsimt-t5: null
  gsimt-nt: null
  rl: null

  # Its second stage has the Transformer's dropout and distilled targets.
  dec-od:
    init: dec-od-first
    model: {dropout: 0.25, word_dropout: 0}
    policy: wait-k:k=4
    training: &second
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
      DEC-OD, adaptive wait-k: adaptive-wait-k:rho_first=0.2/0.6/1

  # Does a low k suffer from sharing its model with the others?
  dec-od-2:
    init: dec-od
    training: &for-two {<<: *second, objective: wait-k, k: 2, epochs: 3, learning_rate: 1e-3}
    curves:
      DEC-OD, tuned for k = 2: wait-k:k=2

  wait-2:
    init: distilled
    training: *for-two
    curves:
      Wait-k, tuned for k = 2: wait-k:k=2

  dec-od-first:
    model: {architecture: gru, width: 320, embedding: 200, encoder_layers: 2, dropout: 0.4, fusion: attention}
    policy: wait-k:k=4
    training: {epochs: 24, batch_tokens: 3000, learning_rate: 5e-3, weight_decay: 0.15, validate_every: 4}
    curves: {}
