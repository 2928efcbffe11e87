# Adds Multi30K's later test sets to a run of shipped.yaml, without training it again. Do not choose settings on them.
#   mmsimt run configs/multi30k/later-tests.yaml features.images=PHOTOGRAPHS --out runs/multi30k
# Their photographs are not part of Flickr30k. Give each set's folder as data.test_sets.NAME.pictures=FOLDER; a set
# without one is scored on its text alone.
base: shipped.yaml

data:
  test_sets:
    flickr2017:
      pairs: [en-de, en-fr]
      source: tok/test_2017_flickr.lc.norm.tok.{source}
      target: tok/test_2017_flickr.lc.norm.tok.{target}
      images: image_splits/test_2017_flickr.txt
    mscoco2017:
      pairs: [en-de, en-fr]
      source: tok/test_2017_mscoco.lc.norm.tok.{source}
      target: tok/test_2017_mscoco.lc.norm.tok.{target}
      images: image_splits/test_2017_mscoco.txt
    flickr2018:
      source: tok/test_2018_flickr.lc.norm.tok.{source}
      target: tok/test_2018_flickr.lc.norm.tok.{target}
      images: image_splits/test_2018_flickr.txt
