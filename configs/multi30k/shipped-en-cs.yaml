base: shipped-en-de.yaml
data: {target: cs}
systems:
  translator:
    training: {epochs: 40}
