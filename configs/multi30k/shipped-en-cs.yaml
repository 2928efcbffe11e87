base: shipped-en-de.yaml
data: {target: cs}
systems:
  translator:
    training: {epochs: 40}
  shipped:
    policy: gsimt:threshold=0.82
