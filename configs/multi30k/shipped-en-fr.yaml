# As En-De, with a stage of R-Drop before distillation.
base: shipped-en-de.yaml
data: {target: fr}
systems:
  translator:
    training: {epochs: 40}
  longer:
    init: translator
    policy: wait-k:k=4
    model: {dropout: 0.2, word_dropout: 0}
    training:
      consistency: 2
      epochs: 30
      batch_tokens: 3000
      learning_rate: 3e-3
      weight_decay: 0.15
      validate_every: 6
      keep: last
    curves: {}
  distilled:
    init: longer
    training: {teacher: longer}
  shipped:
    policy: gsimt:threshold=0.985
