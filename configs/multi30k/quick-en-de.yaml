# A text-only wait-k Transformer in a few minutes: the time to the quality that pysimt has after half an hour.
base: data.yaml
model: {dropout: 0.1}
systems:
  quick:
    training: {objective: wait-k, k: 3, epochs: 4, validate_every: 4}
    curves: {Wait-k: "wait-k:k=3"}
