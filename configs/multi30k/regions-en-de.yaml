# An adapter for a detector's regions in place of SigLIP, on the shipped translator.
#   mmsimt run configs/multi30k/regions-en-de.yaml features.images=PHOTOGRAPHS --out runs/regions
# For the published bottom-up features, give features.file instead.
base: data.yaml
features: {detector: detr, size: 224}

systems:
  regions:
    init: pictured
    lag: 2.4
    training:
      objective: lattice
      lattice: {score: agreement, prior: none, lag_cost: 0.12, band: 8, band_lead: -3}
      pairs: 6000
      epochs: 2
      batch_tokens: 1000
      optimizer: adamw
      learning_rate: 1e-3
      warmup: 20
      validate_every: 2
    curves:
      GSiMT: gsimt:threshold=0.1/0.3/0.6/0.9
    image_ablation: true

  pictured:
    init: multi30k
    model: {fusion: adapter}
    training:
      objective: anticipation
      options: {reference_share: 0.2}
      prior: {epochs: 12, mismatched: 0.05}
      epochs: 4
      batch_tokens: 1000
      learning_rate: 2e-3
      warmup: 20
      validate_every: 4
    curves: {}
