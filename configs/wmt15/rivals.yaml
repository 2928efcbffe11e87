# ours.yaml, with HMT, ITST and NAST at the same size.
base: ours.yaml

systems:
  hmt:
    model: {architecture: hmt, options: {first: 3, states: 6}}
    training: {objective: hmt}
    curves:
      HMT: hmt:threshold=0.1/0.3/0.5/0.7/0.9

  itst:
    model: {architecture: itst}
    training: {objective: itst, options: {decay: 40000}}
    curves:
      ITST: itst:delta=0.2/0.3/0.4/0.5/0.6/0.7/0.8

  nast:
    init: nast-ctc
    model: &nast {architecture: nast, options: {lookahead: 3}}
    training: {objective: nast, options: {loss: bigrams, glance: 0.3}, teacher: translator, distillation: closest, epochs: 1, learning_rate: 1e-4}
    curves:
      NAST: nast

  nast-ctc:
    model: *nast
    training: {objective: nast, teacher: translator, distillation: closest}
    curves: {}
