# What DEC-OD gains on En-De from other settings, and which of them gives its published row.
#   mmsimt run configs/multi30k/dec-od-en-de.yaml features.images=PHOTOGRAPHS --out runs/multi30k
base: shipped.yaml

systems:
  shipped: null
  segmenting: null
  gsimt: null
  pictured: null
  redistilled: null
  consistent: null
  distilled: null
  translator: null
  first: null
  dec-od: null

  # As Caglayan et al. (2020) have it: one pair, trained on whole sentences.
  whole:
    data: {pairs: [en-de], vocabulary: 6000}
    features: {detector: detr, size: 224}
    model: {architecture: gru, width: 320, embedding: 200, encoder_layers: 2, dropout: 0.25, fusion: attention, image_dropout: 0.5}
    training: {objective: consecutive, epochs: 9, batch_tokens: 2800, learning_rate: 5e-3, weight_decay: 0.15, validate_every: 9}
    curves:
      Trained on whole sentences: [consecutive, "wait-k:k=2/3/4"]
      Whole sentences, wait-if-diff: wait-if-diff:start=1/3
      Whole sentences, wait-if-diff, not counted: wait-if-diff:start=1/3,counted=false
      Whole sentences, wait-if-worse: wait-if-worse
      Whole sentences, wait-if-worse, not counted: wait-if-worse:counted=false

  more:
    init: dec-od-first
    data: &german {pairs: [en-de]}
    policy: wait-k:k=3
    training: &more {epochs: 2, batch_tokens: 2800, learning_rate: 1.5e-3, weight_decay: 0.15, warmup: 30, validate_every: 2}
    curves:
      Two more epochs: &lags wait-k:k=2/3/4
      Two more epochs, adaptive wait-k: adaptive-wait-k:rho_first=0.4/0.8
      Two more epochs, wait-if-diff: wait-if-diff:start=3/5
      Two more epochs, wait-if-diff, not counted: wait-if-diff:start=3/5,counted=false

  for-two:
    init: dec-od-first
    data: *german
    training: {<<: *more, objective: wait-k, k: 2}
    curves: {Trained for k = 2: *lags}

  r-drop:
    init: dec-od-first
    data: *german
    policy: wait-k:k=3
    training: {<<: *more, consistency: 2}
    curves: {R-Drop: *lags}

  less-dropout:
    init: dec-od-first
    data: *german
    policy: wait-k:k=3
    model: {image_dropout: 0.05}
    training: *more
    curves: {Less image dropout: *lags}

report: {baseline: Two more epochs, lag: 2.5}
