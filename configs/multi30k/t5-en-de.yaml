# A word prior on a pretrained translator. It takes ordinary text, so its BLEU is on the raw files.
#   mmsimt run configs/multi30k/t5-en-de.yaml features.images=PHOTOGRAPHS --out runs/t5
base: data.yaml
features: {detector: siglip}

data:
  tokenized: false
  cased: null
  only_with_images: true
  train: {source: "raw/train.{source}.gz", target: "raw/train.{target}.gz"}
  valid: {source: "raw/val.{source}.gz", target: "raw/val.{target}.gz"}
  test: {source: "raw/test_2016_flickr.{source}.gz", target: "raw/test_2016_flickr.{target}.gz"}

systems:
  t5:
    init: t5-small-en-de
    model: {fusion: prior}
    training:
      objective: adapt
      options: {band: [-1.5, 5.5]}
      prior: {captions: 0}
      pairs: 800
      epochs: 10
      batch_tokens: 1000
      optimizer: adamw
      learning_rate: 3e-3
      warmup: 20
      validate_every: 10
    curves:
      GSiMT: gsimt:threshold=0.1/0.4/0.8
    image_ablation: true
