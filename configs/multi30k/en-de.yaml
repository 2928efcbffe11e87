# Every system of Table 2 of Miao et al. (2021), and a few more, at one budget.
#   mmsimt run configs/multi30k/en-de.yaml features.images=flickr30k-images --out runs/en-de
# With imported features, set features.file and systems.dec-oc.features.file instead.
base: data.yaml

model:
  fusion: concat

training:
  epochs: 30
  validate_every: 5

systems:
  gsimt:
    init: multi-path
    training: &head
      objective: lattice
      lattice: {zeta: 9, lag_cost: 0.1}
      pairs: 4000
      epochs: 5
      batch_tokens: 500
      optimizer: adamw
      learning_rate: 5e-3
      warmup: 20
      keep: last
    curves:
      GSiMT: &thresholds gsimt:threshold=0.05/0.15/0.3/0.5/0.7/0.85/0.95
    image_ablation: true

  gsimt-poisson:
    init: multi-path
    training: {<<: *head, lattice: {zeta: 3, band: null}}
    curves:
      GSiMT-Poisson: *thresholds
      GSiMT-Poisson, test-only zeta: gsimt:zeta=-2/-1/0/1/2/3

  gsimt-t5:
    init: multi-path
    training: {<<: *head, lattice: {zeta: 3, top_k: 5, band: null}}
    curves:
      GSiMT-Poisson-T5: *thresholds

  gsimt-nt:
    init: multi-path
    training: {<<: *head, lattice: {prior: none, band: null}}
    curves:
      GSiMT-NT: gsimt

  multi-path:
    curves:
      Wait-k: &lags wait-k:k=1/2/3/4/5/7
      Adaptive wait-k:
        - adaptive-wait-k:rho_first=0.2/0.4/0.6/0.8/1
        - adaptive-wait-k:rho_first=1,rho_last=0.3

  wait-3:
    training: {objective: wait-k, k: 3}
    curves:
      Wait-k, trained for k = 3: wait-k:k=2/3/4

  consecutive:
    training: {objective: consecutive}
    curves:
      Consecutive: consecutive
      Consecutive, beam 5: consecutive:beam=5
      Wait-k, test-time: *lags
      Wait-if-worse: wait-if-worse:start=1/3
      Wait-if-diff: wait-if-diff:start=1/3,delta=1/2

  rl:
    init: multi-path
    training:
      <<: *head
      objective: rl
      pairs: 3000
      epochs: 2
      batch_tokens: 300
      learning_rate: 1e-3
    curves:
      RL: rl:threshold=0.2/0.25/0.3/0.4/0.5/0.7

  meaningful-unit:
    init: multi-path
    training: {<<: *head, objective: meaningful-unit, learning_rate: 2e-3}
    curves:
      Meaningful unit: meaningful-unit:threshold=0.35/0.5/0.6/0.7/0.8

  dec-od:
    model: &gru {architecture: gru, width: 320, embedding: 200, encoder_layers: 2, dropout: 0.3, fusion: attention}
    curves:
      DEC-OD: *lags
      DEC-OD, wait-if-diff: wait-if-diff:start=1/3,delta=1/2
    image_ablation: true

  dec-oc:
    model: *gru
    features: {detector: resnet, size: 224, file: null}
    curves:
      DEC-OC: *lags

  enc-od:
    model: {<<: *gru, fusion: encoder}
    curves:
      ENC-OD: *lags

report:
  baseline: DEC-OD
  lag: 3
  published: multi30k
