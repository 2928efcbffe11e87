base: shipped-en-de.yaml
data: {target: fr}
systems:
  translator:
    training: {epochs: 40}
  shipped:
    policy: gsimt:threshold=0.985
