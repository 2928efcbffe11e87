# GSiMT, the rules on its translator, HMT, ITST, NAST and DEC-OD on all of En-De, each with under 4 million parameters.
# It is sized for a GPU, and its settings are a starting point. benchmarks/updates.py gives the seconds of each system's
# epoch on your machine, from which you can set the epochs that make their training times equal.
#   mmsimt run configs/multi30k/rivals-en-de.yaml features.images=PHOTOGRAPHS --out runs/rivals
base: data.yaml

model: {dropout: 0.3}
training: {batch_tokens: 8000, learning_rate: 6e-3, weight_decay: 0.15, warmup: 100, validate_every: 1000, keep: last}

systems:
  gsimt:
    init: translator
    training:
      objective: lattice
      lattice: {score: agreement, prior: none, lag_cost: 0.12, band: 8, band_lead: -3}
      epochs: 4
      batch_tokens: 4000
      optimizer: adamw
      warmup: 20
    curves:
      GSiMT: gsimt:threshold=0.1/0.3/0.55/0.75/0.88/0.97/0.99

  translator:
    training: {epochs: 60}
    curves:
      Wait-k: &lags wait-k:k=1/2/3/4/5
      Adaptive wait-k: adaptive-wait-k:rho_first=0.2/0.4/0.6/0.8/1
      AlignAtt: align-att:f=1/2/3/4
      LocalAgreement: local-agreement:n=1/2/3/4
      Consecutive: consecutive

  hmt:
    model: {architecture: hmt, options: {first: 2, states: 4}}
    training: {objective: hmt, epochs: 40}
    curves:
      HMT: hmt:threshold=0.1/0.3/0.5/0.7/0.9/0.97

  itst:
    model: {architecture: itst}
    training: {objective: itst, options: {decay: 800}, epochs: 50}
    curves:
      ITST: itst:delta=0.1/0.2/0.3/0.4/0.5/0.6/0.7

  nast:
    init: nast-ctc
    training: &bigrams {objective: nast, options: {loss: bigrams, glance: 0.3}, teacher: translator, distillation: best, epochs: 3, learning_rate: 3e-4, warmup: 20}
    curves:
      NAST: nast

  nast-ctc:
    model: {architecture: nast, options: {lookahead: 2}, dropout: 0.2}
    training: &ctc {objective: nast, teacher: translator, distillation: best, epochs: 25}
    curves: {}

  # Every slot sees the whole source, so this is the usual non-autoregressive translator.
  nat:
    init: nat-ctc
    training: *bigrams
    curves:
      Non-autoregressive: consecutive

  nat-ctc:
    model: {architecture: nast, options: {lookahead: 1000}, dropout: 0.2}
    training: *ctc
    curves: {}

  dec-od:
    features: {detector: detr, size: 224}
    model: {architecture: gru, width: 320, embedding: 200, encoder_layers: 2, fusion: attention, image_dropout: 0.5}
    training: {epochs: 25}
    curves:
      DEC-OD: *lags

report: {baseline: Wait-k, lag: 2.5, published: multi30k}
