# Multi30K task 1 in the benchmark's form. It is downloaded unless data.root names a copy.
data:
  corpus: multi30k
  source: en
  target: de
  tokenized: true
  cased: raw/train.{target}.gz
  train:
    source: tok/train.lc.norm.tok.{source}
    target: tok/train.lc.norm.tok.{target}
    images: image_splits/train.txt
  valid:
    source: tok/val.lc.norm.tok.{source}
    target: tok/val.lc.norm.tok.{target}
    images: image_splits/val.txt
  test:
    source: tok/test_2016_flickr.lc.norm.tok.{source}
    target: tok/test_2016_flickr.lc.norm.tok.{target}
    images: image_splits/test_2016_flickr.txt
