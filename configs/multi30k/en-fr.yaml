base: en-de.yaml
data: {target: fr}
