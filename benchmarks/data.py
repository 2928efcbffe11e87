"""Time the corpus pipeline on parallel text grown to WMT's size, and training from a large feature file."""

import argparse
import itertools
import random
import resource
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import sentencepiece
import torch

from mmsimt.config.card import Card
from mmsimt.config.schema import DataConfig, ModelConfig, Split, TrainingConfig
from mmsimt.data.batching import Dataset, Output
from mmsimt.data.corpus import Corpus, Part, learn_vocabularies, read_together, split_files
from mmsimt.data.pictures import TrainingPictures
from mmsimt.data.tokenizer import Vocabularies
from mmsimt.models.model import Model
from mmsimt.training.loop import Trainer
from mmsimt.training.objectives.paths import MultiPathObjective
from mmsimt_common.lines import read_lines
from mmsimt_common.processes import ALONE
from mmsimt_features.store import FeatureStore

PEER_LINES = 200_000  # a side; SentencePiece's time is scaled up from these


def grow(source: Path, target: Path, pairs: int, folder: Path) -> DataConfig:
    """Repeats the text. Each line gets one word that is joined to another, so new words keep coming as in WMT."""
    rows, draw = [[line.split() for line in row] for row in read_together([source, target])], random.Random(0)
    rows = [row for row in rows if all(row)]
    with (folder / "source").open("w") as sources, (folder / "target").open("w") as targets:
        for row in itertools.islice(itertools.cycle(rows), pairs):
            for words, other, file in zip(row, draw.choice(rows), (sources, targets), strict=True):
                file.write(f"{draw.choice(other)}{' '.join(words)}\n")
    split = Split(source=("source",), target=("target",))
    return DataConfig(root=folder, source="a", target="b", train=split, valid=split, vocabulary=35000, max_ratio=3)


def private_megabytes() -> float:
    line = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("RssAnon"))
    return int(line.split()[1]) / 1024


def corpus_rows(data: DataConfig, pairs: int, cache: Path) -> Iterator[str]:
    parts = list(map(Part, split_files(data, data.train)))
    start = time.process_time()
    vocabularies = learn_vocabularies(parts, data, cache)
    learned = time.process_time()
    corpus = Corpus.prepare(parts, data, vocabularies, cache)
    encoding = time.process_time() - learned
    yield f"| Learning the subwords | {learned - start:.0f} CPU s |"
    yield f"| Cleaning and encoding {pairs:,} pairs | {encoding:.0f} CPU s |"
    yield f"| Peak memory, with torch loaded | {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:,.0f} MB |"
    lines = [line for path in parts[0].files[:2] if path for line in itertools.islice(read_lines(path), PEER_LINES)]
    peer = sentencepiece.SentencePieceProcessor(model_proto=vocabularies.source.stored)
    start = time.process_time()
    for first in range(0, len(lines), 1000):
        peer.encode(lines[first : first + 1000], num_threads=1)
    theirs = (time.process_time() - start) * 2 * pairs / len(lines)
    yield f"| SentencePiece's own encoding | {theirs:.0f} CPU s; ours takes {encoding / theirs:.2f} of it |"
    tracemalloc.start()
    dataset = whole_dataset(Corpus(corpus.folder, vocabularies), vocabularies)
    plan = dataset.plan(4096, None, np.random.default_rng(0))
    yield f"| Peak private memory for the data in training | {tracemalloc.get_traced_memory()[1] / 2**20:,.0f} MB |"
    tracemalloc.stop()
    sizes = [(corpus.source.lengths[batch], corpus.target.lengths[batch]) for batch in plan]
    tokens = sum(int(m.sum() + n.sum()) for m, n in sizes) / sum(len(m) * int(m.max() + n.max()) for m, n in sizes)
    cells = sum(int((m * n).sum()) for m, n in sizes) / sum(len(m) * int(m.max() * n.max()) for m, n in sizes)
    yield f"| Padding | {1 - tokens:.1%} of tokens, {1 - cells:.1%} of lattice cells |"


def whole_dataset(corpus: Corpus, vocabularies: Vocabularies) -> Dataset:
    outputs = {range(len(corpus)): Output("a-b", vocabularies.target.end)}
    return Dataset(corpus, vocabularies, "word", np.arange(len(corpus)), outputs)


def first_step_row(data: DataConfig, out: Path) -> str:
    """From the command to the checkpoint of its first update, with a small model."""
    valid = {"source": "valid", "target": "valid"}
    (out.parent / "valid").write_text("a\n")
    config = out.parent / "config.yaml"
    config.write_text(
        f"data: {data.model_copy(update={'valid': Split.model_validate(valid)}).model_dump_json()}\n"
        "training: {checkpoint_minutes: 0}\nsystems: {first: {}}"
    )
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, "-m", "mmsimt", "train", config, "--out", out]) as process:
        while process.poll() is None and not (out / "models/first/checkpoint.pt").exists():
            time.sleep(0.05)
        process.kill()
    return f"| From `mmsimt train` to the end of its first update | {time.perf_counter() - start:.1f} s |"


def feature_row(data: DataConfig, features: Path, cache: Path, updates: int = 20) -> str:
    """The same updates, reading their images from the file and from memory."""
    parts, store = list(map(Part, split_files(data, data.train))), FeatureStore(features)
    vocabularies = learn_vocabularies(parts, data, cache)
    corpus = Corpus.prepare(parts, data, vocabularies, cache)
    rows = np.random.default_rng(0).integers(len(store.ids), size=len(corpus))
    dataset = whole_dataset(corpus, vocabularies)
    dataset.pictures = TrainingPictures(store, rows)
    keys = {
        "pairs": [{"source": "a", "target": "b", "policy": "wait-k", "length_ratio": 1}],
        "tokenized": False,
        "unit": "word",
    }
    card = Card.model_validate(keys | {"model": ModelConfig(fusion="concat"), "detector": store.detector})
    model = Model.create(card, vocabularies, {})
    trainer = Trainer(model, MultiPathObjective(model, TrainingConfig()), dataset, ALONE, seed=1)
    plan = trainer.plan(0)[:updates]
    batches, times, extra = [dataset.batch(pairs) for pairs in plan], [[], []], 0.0  # type: ignore[var-annotated]
    for _ in range(3):
        start = time.perf_counter()
        for batch in batches:
            trainer.update([batch], len(batch.real), 1e-4)
        times[0].append(time.perf_counter() - start)
        trainer.progress.batches, before, start = 0, private_megabytes(), time.perf_counter()
        extra = max(extra, *(private_megabytes() - before for _ in trainer.run_epoch(plan)))
        times[1].append(time.perf_counter() - start)
    shape = f"{len(store.ids):,} x {store.max_regions} x {store.detector.width}"
    ratio = min(times[1]) / min(times[0])
    return f"| Training from a {shape} file | {ratio:.2f}x the time in memory; {extra:.0f} MB more |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("target", type=Path)
    parser.add_argument("--pairs", type=int, default=4_500_000)
    parser.add_argument("--features", type=Path, help="time training from this feature file instead")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        data = grow(arguments.source, arguments.target, arguments.pairs, folder)
        print(f"CPU threads: {torch.get_num_threads()}\n\n| Measure | Result |\n|---|---|")
        if arguments.features:
            print(feature_row(data.model_copy(update={"vocabulary": 6000}), arguments.features, folder / "cache"))
            return
        for row in corpus_rows(data, arguments.pairs, folder / "run/cache"):
            print(row, flush=True)
        print(first_step_row(data, folder / "run"))


if __name__ == "__main__":
    main()
