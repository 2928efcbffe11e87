# GSiMT beside its rivals, on all 29,000 pairs and without pictures. The Transformers have the same layers.
# The epochs are set so that each translator trains for about as long; the report's last table has the times.
#   mmsimt run configs/multi30k/rivals-en-de.yaml --out runs/rivals
base: data.yaml

training: {validate_every: 4}

systems:
  gsimt:
    init: translator
    training:
      objective: lattice
      lattice: {score: agreement, prior: none, lag_cost: 0.12, band: 8, band_lead: -3}
      epochs: 3
      batch_tokens: 1000
      optimizer: adamw
      learning_rate: 6e-3
      warmup: 20
    curves:
      GSiMT: gsimt:threshold=0.1/0.3/0.55/0.75/0.88/0.97

  translator:
    training: {epochs: 40}
    curves:
      Wait-k: &lags wait-k:k=1/2/3/4/5
      Adaptive wait-k: adaptive-wait-k:rho_first=0.2/0.4/0.6/0.8/1
      AlignAtt: align-att:f=1/2/3/4
      LocalAgreement: local-agreement:n=1/2/3
      Consecutive: consecutive

  hmt:
    model: {architecture: hmt, options: {first: 2, states: 4}}
    training: {objective: hmt, epochs: 13}
    curves:
      HMT: hmt:threshold=0.1/0.3/0.5/0.7/0.9

  itst:
    model: {architecture: itst}
    training: {objective: itst, options: {decay: 2500}, epochs: 36}
    curves:
      ITST: itst:delta=0.1/0.2/0.3/0.4/0.5/0.6/0.7

  nast:
    init: nast-ctc
    model: &nast {architecture: nast, options: {lookahead: 2}}
    training: {objective: nast, options: {loss: bigrams, glance: 0.3}, teacher: translator, distillation: closest, epochs: 1, learning_rate: 3e-4, warmup: 20}
    curves:
      NAST: nast

  nast-ctc:
    model: *nast
    training: {objective: nast, teacher: translator, distillation: closest, epochs: 7}
    curves: {}

  # Every slot sees the whole source, so this is the usual non-autoregressive translator.
  nat:
    model: {architecture: nast, options: {lookahead: 1000}}
    training: {objective: nast, teacher: translator, distillation: closest, epochs: 8}
    curves:
      Non-autoregressive: consecutive

  gru:
    model: {architecture: gru, width: 320, embedding: 200, encoder_layers: 2, dropout: 0.25}
    training: {epochs: 22}
    curves:
      GRU of DEC-OD: *lags

report: {baseline: Wait-k, lag: 2.5, published: multi30k}
