# rivals-en-de.yaml for a CPU, on the text alone. The epochs give each system about half an hour of one core.
#   mmsimt run configs/multi30k/rivals-small-en-de.yaml --out runs/rivals
base: rivals-en-de.yaml

data: {vocabulary: 3000}
model: {width: 128, feed_forward: 256, dropout: 0.1}
training: {batch_tokens: 2000, warmup: 150}

systems:
  dec-od: null
  nat: null
  nat-ctc: null
  gsimt:
    training: {pairs: 12000, epochs: 3, batch_tokens: 1000}
  translator:
    training: {epochs: 26}
  hmt:
    training: {epochs: 10}
  itst:
    training: {epochs: 28, options: {decay: 1500}}
  nast-ctc:
    model: {dropout: 0.1}
    training: {epochs: 6}
  nast:
    training: {pairs: 20000, epochs: 1}
    curves: {Non-autoregressive: consecutive}
