base: paper-en-de.yaml
data: {target: cs}
