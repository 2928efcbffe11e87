# Every example, on the drawn corpus. Run it from the repository's root, where `examples` can be imported:
#   mmsimt run examples/plugins.yaml --out runs/plugins
base: configs/demo.yaml

features:
  detector: examples.palette.Palette:cells=1

model:
  architecture: examples.deeper.Deeper
  options: {layers: 1}
  fusion: examples.gated.Gated
  fusion_options: {hidden: 32}

systems:
  gsimt: null
  dec-od: null

  settled:
    init: translator
    training:
      objective: examples.settled.SettledObjective
      head_options: {hidden: 32}
      epochs: 3
    curves:
      Settled: examples.settled.Settled:threshold=0.5/0.9

  translator:
    training:
      objective: examples.focal.Focal
      options: {gamma: 0.5}

metrics: [ter, "examples.repetition.Repetition:order=1"]

report: {baseline: Wait-k}
