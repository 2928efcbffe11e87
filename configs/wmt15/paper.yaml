# Tables 1 and 3 of Miao et al. (2021). Reads, k, zeta and lag count subwords.
# The batch suits 8 GPUs; on fewer, raise training.accumulate to match.
base: data.yaml
data: {unit: piece}
model: {action_head: linear}

training:
  epochs: 10
  batch_tokens: 4096
  optimizer: adamw
  learning_rate: 7e-4
  weight_decay: 0
  warmup: 4000
  schedule: inverse-sqrt
  max_k: 10

systems:
  poisson-4:
    init: consecutive
    training: &frozen
      objective: lattice
      lattice: {zeta: 4, band: null}
      epochs: 1
      batch_tokens: 8192
      batch_sentences: 32  # 256 on 8 GPUs
      learning_rate: 1e-4
      warmup: 0
      schedule: constant
    curves: {"GSiMT-Poisson, zeta 4": gsimt}
  poisson-5: {init: consecutive, training: {<<: *frozen, lattice: {zeta: 5, band: null}}, curves: {"GSiMT-Poisson, zeta 5": gsimt}}
  poisson-6: {init: consecutive, training: {<<: *frozen, lattice: {zeta: 6, band: null}}, curves: {"GSiMT-Poisson, zeta 6": gsimt}}
  poisson-7: {init: consecutive, training: {<<: *frozen, lattice: {zeta: 7, band: null}}, curves: {"GSiMT-Poisson, zeta 7": gsimt}}
  poisson-8:
    init: consecutive
    training: {<<: *frozen, lattice: {zeta: 8, band: null}}
    curves: {"GSiMT-Poisson, test-only": "gsimt:zeta=0/1/2/3"}

  t5-4: {init: consecutive, training: {<<: *frozen, lattice: {zeta: 4, top_k: 5, band: null}}, curves: {"GSiMT-T5, zeta 4": gsimt}}
  t5-5: {init: consecutive, training: {<<: *frozen, lattice: {zeta: 5, top_k: 5, band: null}}, curves: {"GSiMT-T5, zeta 5": gsimt}}
  t5-6: {init: consecutive, training: {<<: *frozen, lattice: {zeta: 6, top_k: 5, band: null}}, curves: {"GSiMT-T5, zeta 6": gsimt}}
  t5-7: {init: consecutive, training: {<<: *frozen, lattice: {zeta: 7, top_k: 5, band: null}}, curves: {"GSiMT-T5, zeta 7": gsimt}}
  t5-8:
    init: consecutive
    training: {<<: *frozen, lattice: {zeta: 8, top_k: 5, band: null}}
    curves: {"GSiMT-T5, test-only": "gsimt:zeta=0/1/2/3"}

  nt: {init: consecutive, training: {<<: *frozen, lattice: {prior: none, band: null}}, curves: {GSiMT-NT: gsimt}}

  consecutive:
    training: {objective: consecutive}
    curves:
      Consecutive: consecutive
      Wait-k, test-time: wait-k:k=2/3/4/5

  multi-path:
    curves:
      Wait-k: wait-k:k=1/2/3/4/5/6/7/9
      Adaptive wait-k:
        - adaptive-wait-k:rho_first=0.2/0.4/0.6/0.8/1
        - adaptive-wait-k:rho_first=1,rho_last=0.3/0.6

  rl:
    init: consecutive
    training: {<<: *frozen, objective: rl, pairs: 200000, batch_sentences: 8, learning_rate: 4e-4}
    curves: {RL: "rl:threshold=0.1/0.3/0.5/0.7/0.9"}

report: {baseline: Wait-k, lag: 5, published: wmt15}
