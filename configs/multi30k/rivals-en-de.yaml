# GSiMT, the rules on its translator, HMT, ITST, NAST and DEC-OD on all of En-De, each with 0.9 million parameters.
# The epochs give each system the same time on one core; benchmarks/updates.py gives an epoch's time on your machine.
#   mmsimt run configs/multi30k/rivals-en-de.yaml features.images=PHOTOGRAPHS --out runs/rivals
base: data.yaml

data: {vocabulary: 2000, joint_vocabulary: false}
model: {width: 96, feed_forward: 192, encoder_layers: 3, target_layers: 2, joiner_layers: 2, dropout: 0.1}
training: {batch_tokens: 2000, learning_rate: 6e-3, weight_decay: 0.1, warmup: 50, validate_every: 1000, keep: last}

systems:
  gsimt:
    init: translator
    training:
      objective: lattice
      lattice: {score: agreement, prior: none, lag_cost: 0.12, band: 8, band_lead: -3}
      pairs: 12000
      epochs: 3
      batch_tokens: 1000
      optimizer: adamw
      warmup: 20
    curves:
      GSiMT: gsimt:threshold=0.1/0.3/0.55/0.75/0.88/0.97/0.99

  # The translator, HMT and NAST each count this one's time as their own. Its updates are cheap.
  start:
    model: {architecture: interleaved}
    training: {epochs: 22, warmup: 150, schedule: constant}
    curves: {}

  translator:
    init: start
    model: {architecture: transformer}
    training: {epochs: 17, learning_rate: 3e-3}
    curves:
      Wait-k: &lags wait-k:k=1/2/3/4/5
      Adaptive wait-k: ["adaptive-wait-k:k_max=5,rho_first=0.6/0.8/1", "adaptive-wait-k:k_max=5,rho_first=1,rho_last=0.7"]
      AlignAtt: align-att:layer=1,f=1/2/3
      LocalAgreement: local-agreement:n=2/3
      Consecutive: consecutive

  hmt:
    init: start
    model: {architecture: hmt, options: {first: 2, states: 3}}
    training: {objective: hmt, epochs: 6}
    curves:
      HMT, L=2: hmt:threshold=0.2/0.35/0.5/0.65/0.8/0.93

  # As in its paper, other lags take other models. Their time is part of HMT's.
  hmt-early:
    init: hmt
    model: {options: {first: 1, states: 4}}
    training: {objective: hmt, options: {state_weight: 3}, epochs: 1, learning_rate: 3e-3}
    curves:
      HMT, L=1: hmt:threshold=0.35/0.5/0.65

  hmt-late:
    init: hmt
    model: {options: {first: 3, states: 3}}
    training: {objective: hmt, epochs: 1, learning_rate: 3e-3}
    curves:
      HMT, L=3: hmt:threshold=0.2/0.5/0.8

  itst:
    init: itst-start
    training: {objective: itst, options: {decay: 1}, epochs: 15, learning_rate: 3e-3}
    curves:
      ITST: itst:k=1,delta=0.27/0.33/0.4/0.5/0.6

  # A lower bar is better at a low lag. This one's time is part of ITST's.
  itst-early:
    init: itst
    training: {objective: itst, options: {decay: 1, last_bar: 0.25}, epochs: 2, learning_rate: 3e-3}
    curves:
      ITST, low bar: itst:k=1,delta=0.2/0.27/0.33

  # From `start`, whose attention is formed already, the transport scores stay flat.
  itst-start:
    model: {architecture: itst}
    training: {objective: itst, options: {decay: 1500}, epochs: 22, warmup: 150, schedule: constant}
    curves: {}

  nast:
    init: nast-ctc
    training: {objective: nast, options: {loss: bigrams, glance: 0.3}, teacher: translator, distillation: best, epochs: 1, learning_rate: 2e-3, warmup: 20}
    curves:
      NAST: nast
      Non-autoregressive: consecutive

  nast-ctc:
    init: start
    model: {architecture: nast, options: {lookahead: 2, slots: 2}}
    training: {objective: nast, teacher: translator, distillation: best, epochs: 8}
    curves: {}

  dec-od:
    init: dec-od-start
    training: {epochs: 15, learning_rate: 3e-3}
    curves:
      DEC-OD: *lags

  dec-od-start:
    features: {detector: detr, size: 224}
    model: {architecture: gru, width: 128, embedding: 96, encoder_layers: 2, fusion: attention, image_dropout: 0.5}
    training: {epochs: 13, warmup: 150, schedule: constant}
    curves: {}

report: {baseline: Wait-k, lag: 2.5}
