base: shipped-en-fr.yaml
data: {target: cs}
systems:
  shipped:
    policy: gsimt:threshold=0.82
