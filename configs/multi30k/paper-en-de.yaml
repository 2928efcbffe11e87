# The set-up of Miao et al. (2021): consecutive pretraining, then a linear action head on the frozen backbone.
# Give the published features with features.file, or extract your own with features.images.
base: data.yaml

# Four layers a side; the decoder's four are split between the target tower and the joiner.
model:
  width: 512
  feed_forward: 1024
  heads: 4
  encoder_layers: 4
  target_layers: 2
  joiner_layers: 2
  dropout: 0.3
  fusion: concat
  action_head: linear

training:
  optimizer: adamw
  weight_decay: 0

systems:
  gsimt-poisson:
    init: consecutive
    training: &frozen
      objective: lattice
      lattice: {zeta: 3, band: null}
      epochs: 30
      batch_tokens: 8192
      batch_sentences: 256
      learning_rate: 1e-4
      warmup: 0
      schedule: constant
      max_lag: 3.5
    curves: {GSiMT-Poisson: "gsimt:threshold=0.3/0.4/0.5/0.6"}

  gsimt-t5:
    init: consecutive
    training: {<<: *frozen, lattice: {zeta: 3, top_k: 5, band: null}}
    curves: {GSiMT-Poisson-T5: "gsimt:threshold=0.3/0.4/0.5/0.6"}

  gsimt-nt:
    init: consecutive
    training: {<<: *frozen, lattice: {prior: none, band: null}, max_lag: null}
    curves: {GSiMT-NT: gsimt}

  consecutive:
    training: {objective: consecutive, epochs: 60, batch_tokens: 4096, learning_rate: 7e-4, warmup: 1000, schedule: inverse-sqrt, patience: 10}
    curves: {Consecutive: consecutive}

report: {lag: 3.5, published: multi30k}
