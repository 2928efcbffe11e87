# HMT, ITST and NAST on the drawn corpus of demo.yaml, beside wait-k. Each is given the pictures.
base: demo.yaml

systems:
  gsimt: null
  dec-od: null

  hmt:
    model: {architecture: hmt, options: {first: 1, states: 5}}
    training: {objective: hmt}
    curves:
      HMT: hmt:threshold=0.3/0.5/0.8

  itst:
    model: {architecture: itst}
    training: {objective: itst, options: {decay: 200}}
    curves:
      ITST: itst:delta=0.2/0.4/0.8

  nast:
    model: {architecture: nast, options: {lookahead: 2, slots: 2}}
    training: {objective: nast, epochs: 9}
    curves:
      NAST: nast

report:
  baseline: Wait-k
  lag: 3.5
