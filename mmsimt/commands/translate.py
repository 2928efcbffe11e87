"""Translating and scoring the files that commands are given."""

import itertools
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mmsimt.data.corpus import read_together
from mmsimt.decoding.live import Fragment, LivePrinter, live_input, standard_input_is_live
from mmsimt.decoding.segmenter import require_segmenter
from mmsimt.decoding.translator import Translator
from mmsimt.evaluation.testset import StoredImages, TestSet
from mmsimt.evaluation.unsegmented import score_unsegmented, stream_lines
from mmsimt.policies import expand
from mmsimt_features.errors import UserError
from mmsimt_features.lines import clean, decode_lines, read_lines
from mmsimt_features.store import FeatureStore

CHUNK = 8192  # lines held at once


@dataclass
class Images:
    """One image for every line, a list of stored ones, or neither."""

    shared: np.ndarray | None = None
    stored: StoredImages | None = None
    listing: Path | None = None

    def of_lines(self, start: int, count: int) -> Sequence[Any] | None:
        if self.stored is None:
            return None if self.shared is None else [self.shared] * count
        if start + count > len(self.stored):
            raise UserError(f"{self.listing} has {len(self.stored):,} lines, and the input has more")
        return self.stored[start : start + count]

    def of_line(self, line: int) -> Any:
        return (self.of_lines(line, 1) or [None])[0]

    def check_count(self, lines: int, name: object) -> None:
        if self.stored is not None and lines != len(self.stored):
            raise UserError(f"{self.listing} has {len(self.stored):,} lines, but {name} has {lines:,}")


def load_images(translator: Translator, features: Path | None, listing: Path | None, picture: Path | None) -> Images:
    if (features is None) != (listing is None) or (features and picture):
        raise UserError("Give --features together with --image-list, or else --image")
    card = translator.model.card
    if features is None or listing is None:
        if picture is None and card.model.needs_image:
            raise UserError("This model needs an image: give --image, or --features and --image-list")
        return Images(shared=translator.regions(picture))
    if card.detector is None:
        raise UserError("This model was trained on text alone, and cannot use --features")
    store = FeatureStore(features)
    translator.model.check_detector(store.detector, features)
    names = list(read_lines(listing))
    rows = store.rows(names)
    for number, (name, row) in enumerate(zip(names, rows, strict=True), 1):
        if name and row < 0:
            hint = "" if card.model.needs_image else " Leave the line blank to translate without an image."
            raise UserError(f"{listing}, line {number}: {features} has no image {name!r}.{hint}")
    return Images(stored=StoredImages(store, rows), listing=listing)


def translate_lines(
    translator: Translator,
    path: Path | None,
    policy: str | None,
    images: Images,
    tokenized: bool,
    as_log: bool,
    batch_size: int,
    segment: bool = False,
) -> None:
    """Prints a line for each line of the file, or of standard input."""
    name = path or "standard input"
    translator.policy(policy)
    if segment:
        require_segmenter(translator.model)
    lines = read_lines(path) if path else map(clean, decode_lines(sys.stdin.buffer, "standard input"))
    if path and path.is_file() and images.stored is not None:
        images.check_count(sum(1 for _ in read_lines(path)), name)
    done = 0
    chunks = iter(lambda: list(itertools.islice(lines, CHUNK)), [])
    printer = LivePrinter(lambda line: translator.stream(policy, images.of_line(line), tokenized, segment))
    with live_input(as_log) if path is None and standard_input_is_live() else nullcontext(chunks) as parts:
        for part in parts:
            if isinstance(part, Fragment):
                printer.show(part, done)
                done += part.ends_line
                continue
            test_set = TestSet(part, None, images.of_lines(done, len(part)), tokenized, done)
            for instance in _decode(test_set, translator, [policy], batch_size, name, segment)[0]:
                print(instance.to_json() if as_log else instance.prediction)
            sys.stdout.flush()
            done += len(part)
    images.check_count(done, name)


def evaluate_files(
    translator: Translator,
    source: Path,
    reference: Path,
    specs: Sequence[str],
    images: Images,
    tokenized: bool,
    batch_size: int,
    out: Path | None,
    split: str | None = None,
    segment: bool = False,
) -> list[dict[str, Any]]:
    """The scores of each policy."""
    from mmsimt.evaluation.results import Point, save_point  # `translate` should not wait for sacrebleu
    from mmsimt.evaluation.scores import score
    from mmsimt.evaluation.statistics import bleu_interval

    card = translator.model.card
    policies = [setting for spec in specs for setting in expand(spec)]
    rows = list(read_together([source, reference]))
    if not any(text for _, text in rows):
        raise UserError(f"{reference} holds no sentences")
    images.check_count(len(rows), source)
    test_set = TestSet([row[0] for row in rows], [row[1] for row in rows], images.of_lines(0, len(rows)), tokenized)
    if segment:
        if out or images.stored is not None:
            raise UserError("--segment scores one stream, so it takes neither --out nor --features")
        chosen: Sequence[Any] = policies or [None]
        return [{"policy": spec or card.policy} | score_unsegmented(test_set, translator, spec) for spec in chosen]
    logs = _decode(test_set, translator, policies or [None], batch_size, source)
    scores = []
    for policy, instances in zip(policies or [card.policy], logs, strict=True):
        scores.append({"policy": policy} | score(instances) | {"BLEU_interval": bleu_interval(instances)})
        if out:
            image, pair = "none" if test_set.images is None else "right", f"{card.source}-{card.target}"
            save_point(out, Point(policy.partition(":")[0], policy, split or source.name, 0, image, pair), instances)
    return scores


def _decode(
    test_set: TestSet,
    translator: Translator,
    policies: Sequence[Any],
    batch_size: int,
    name: object,
    segment: bool = False,
) -> Any:
    try:
        if segment:
            return [stream_lines(test_set, translator, policy) for policy in policies]
        return test_set.decode(translator, policies, batch_size)
    except UserError as error:
        raise UserError(f"{name}, {error}" if str(error).startswith("line ") else str(error)) from None
