"""What the picture adds on Multi30K's validation and test2016 sentences that have a photograph, and what it costs."""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from mmsimt import Translator
from mmsimt.data.corpus import Files, read_rows
from mmsimt.evaluation import statistics
from mmsimt.evaluation.report.estimates import Estimate, Gain
from mmsimt.evaluation.testset import StoredImages, TestSet
from mmsimt.policies import expand
from mmsimt_features.store import FeatureStore

SWEEP = "gsimt:threshold=0.01/0.03/0.08/0.2/0.35/0.5/0.7"
LAGS = (1.0, 1.5)


def pictured(root: Path, splits: list[str], language: str, store: FeatureStore) -> TestSet:
    names = ("tok/{}.lc.norm.tok.en", f"tok/{{}}.lc.norm.tok.{language}", "image_splits/{}.txt")
    rows = list(read_rows([Files(*(root / name.format(split) for name in names)) for split in splits]))
    found = store.rows(image for _, _, image in rows)
    sources, references, _ = zip(*(row for row, place in zip(rows, found, strict=True) if place >= 0), strict=True)
    return TestSet(list(sources), list(references), StoredImages(store, found[found >= 0]), tokenized=True)


def samples(translator: Translator, test_set: TestSet) -> dict[str, np.ndarray]:
    """Bootstrap samples of BLEU under the default policy, and at each lag that the sweep reaches."""
    logs = test_set.decode(translator, [None, *expand(SWEEP)])
    bleu, lags = np.stack([statistics.resample(statistics.sentence_statistics(log)) for log in logs], axis=1)
    at_lags = {f"lag {lag}": statistics.bleu_at_lag(bleu[1:], lags[1:], lag) for lag in LAGS}
    return {where: each for where, each in at_lags.items() if each is not None} | {"default": bleu[0]}


def seconds_per_word(translator: Translator, test_set: TestSet) -> list[float]:
    """One stream at a time, with and without the picture in turns."""
    seconds, images = [0.0, 0.0], test_set.images or ()
    for source, image in zip(test_set.sources, images, strict=True):
        for place, own in enumerate((image, None)):
            stream, words, start = translator.stream(image=own, tokenized=True), source.split(), time.perf_counter()
            for number, word in enumerate(words, 1):
                stream.push(word, final=number == len(words))
            seconds[place] += time.perf_counter() - start
    return [each / sum(len(source.split()) for source in test_set.sources) for each in seconds]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--data", type=Path, required=True, help="The folder that `mmsimt data fetch multi30k` prints.")
    parser.add_argument("--features", type=Path, required=True)
    parser.add_argument("--languages", nargs="+", default=["de", "fr", "cs"])
    parser.add_argument("--splits", nargs="+", default=["val", "test_2016_flickr"])
    parser.add_argument("--time", type=Path, metavar="PICTURE", help="Only time this picture, and words with one.")
    arguments = parser.parse_args()
    store = FeatureStore(arguments.features)
    for language in arguments.languages:
        translator = Translator.load(arguments.model, pair=f"en-{language}")
        translator.model.check_detector(store.detector, store.path)
        right = pictured(arguments.data, arguments.splits, language, store)
        if arguments.time:
            clock = [(translator.detect(arguments.time), time.perf_counter())[1] for _ in range(6)]
            with_it, without = seconds_per_word(translator, right)
            print(f"A picture: {np.median(np.diff(clock)):.2f} s")
            print(f"A word: {1000 * with_it:.2f} ms with it, and {1000 * without:.2f} ms without")
            continue
        assert isinstance(right.images, StoredImages)
        conditions = right, replace(right, images=right.images.shuffled(1)), replace(right, images=None)
        own, other, none = (samples(translator, each) for each in conditions)
        for where in sorted(own.keys() & other.keys() & none.keys()):
            gains = [" ".join(Gain.of(each[where][None], none[where][None]).cell[:2]) for each in (own, other)]
            plain = Estimate.of(none[where][None]).text
            print(f"en-{language}, {where}: none {plain}, right {gains[0]}, another's {gains[1]}")


if __name__ == "__main__":
    main()
