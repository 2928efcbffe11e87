# The shipped En-De model against wait-k, adaptive wait-k and DEC-OD, on the same text and photographs.
#   mmsimt run configs/multi30k/baselines-en-de.yaml features.images=PHOTOGRAPHS --out runs/de
base: shipped-en-de.yaml

systems:
  dec-od:
    model: {architecture: gru, width: 320, embedding: 200, encoder_layers: 2, dropout: 0.4, fusion: attention}
    policy: wait-k:k=4
    training: {epochs: 24, batch_tokens: 3000, learning_rate: 5e-3, weight_decay: 0.15, validate_every: 4}
    curves:
      DEC-OD: wait-k:k=1/2/3/4/5
