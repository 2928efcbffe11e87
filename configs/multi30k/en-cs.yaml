base: en-de.yaml
data: {target: cs}
