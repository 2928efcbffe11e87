# WMT15 German-English, raw and cased. It is downloaded unless data.root names a copy.
data:
  corpus: wmt15
  source: de
  target: en
  vocabulary: 35000
  max_pieces: 200
  max_ratio: 3
  train:
    source: [europarl-v7.de-en.de, commoncrawl.de-en.de, news-commentary-v10.de-en.de]
    target: [europarl-v7.de-en.en, commoncrawl.de-en.en, news-commentary-v10.de-en.en]
  valid: {source: newstest2013.de, target: newstest2013.en}
  test: {source: newstest2015.de, target: newstest2015.en}

# Transformer-base, with its six decoder layers split between the target tower and the joiner.
model:
  width: 512
  feed_forward: 2048
  heads: 8
  encoder_layers: 6
  target_layers: 3
  joiner_layers: 3
  dropout: 0.1
