# Does the image help? Words are hidden from the source, in training and testing, and the image may make up for them.
base: data.yaml
model: {fusion: attention, image_dropout: 0.1}
training: {epochs: 30, validate_every: 5}

systems:
  colours:
    data:
      mask_words: [black, white, grey, gray, red, orange, yellow, green, blue, purple, pink, brown, tan, beige, gold, silver]
    curves: {Colours hidden: "wait-k:k=1/3/5"}
    image_ablation: true

  last-words:
    data: {mask_last: 4}
    curves: {Last words hidden: "wait-k:k=1/3/5"}
    image_ablation: true
