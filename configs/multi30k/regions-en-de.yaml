# The word prior from a detector's regions in place of SigLIP, on the shipped translator.
#   mmsimt run configs/multi30k/regions-en-de.yaml features.images=PHOTOGRAPHS --out runs/regions
# For the published bottom-up features, give features.file instead.
base: data.yaml
features: {detector: detr, size: 224}

systems:
  regions:
    init: multi30k
    model: {dropout: 0.25}
    training:
      objective: lattice
      lattice: {score: agreement, zeta: 9, lag_cost: 0.1, band: 8, noisy: true}
      prior: {epochs: 12}
      pairs: 4500
      epochs: 8
      batch_tokens: 1000
      optimizer: adamw
      learning_rate: 3e-3
      warmup: 20
      validate_every: 8
    curves:
      GSiMT: gsimt:threshold=0.2/0.4/0.6/0.8/0.92/0.98
    image_ablation: true
