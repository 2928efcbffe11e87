"""Parallel text, cleaned and encoded once into memory-mapped arrays."""

import hashlib
import itertools
import json
import logging
import random
import shutil
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmsimt.config.schema import DataConfig, Split
from mmsimt.data.subwords import END, MASK_WORD, Vocabulary
from mmsimt_features.errors import UserError
from mmsimt_features.lines import read_lines

log = logging.getLogger(__name__)

FORMAT = 1
VOCABULARY_SAMPLE = 500_000  # pairs; more costs gigabytes and changes little


class Files(NamedTuple):
    """Files whose lines belong together."""

    source: Path
    target: Path
    images: Path | None = None


class Vocabularies(NamedTuple):
    source: Vocabulary
    target: Vocabulary


def split_files(data: DataConfig, split: Split) -> list[Files]:
    return [Files(*map(data.path, names)) for names in zip(*filter(None, dict(split).values()), strict=True)]


def read_together(paths: Sequence[Path]) -> Iterator[tuple[str, ...]]:
    """Line t of every file. Files of unequal length are an error, but for blank lines at the end."""
    for lines in itertools.zip_longest(*map(read_lines, paths)):
        if None not in lines:
            yield lines
        elif any(lines):
            counts = ", ".join(f"{path} has {sum(1 for _ in read_lines(path)):,}" for path in paths)
            raise UserError(f"These files must have the same number of lines: {counts}")


def read_rows(parts: Sequence[Files]) -> Iterator[tuple[str, ...]]:
    """Source, target and image name, which is empty where there is no list."""
    for part in parts:
        rows = read_together([path for path in part if path])
        yield from rows if part.images else ((*row, "") for row in rows)


def mask_source(words: list[str], data: DataConfig) -> list[str]:
    if not data.mask_words and not data.mask_last:
        return words
    shown = len(words) - data.mask_last
    return [word if place < shown and word not in data.mask_words else MASK_WORD for place, word in enumerate(words)]


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def learn_vocabularies(parts: Sequence[Files], data: DataConfig, cache: Path) -> Vocabularies:
    folder = cache / f"vocabulary-{_fingerprint(parts, data.vocabulary, data.joint_vocabulary)}"
    if not folder.exists():
        log.info("Learning subwords")
        sources, targets = zip(*_sample(parts), strict=True)
        texts = [sources + targets] if data.joint_vocabulary else [sources, targets]
        protos = [Vocabulary.train(lines, data.vocabulary).proto for lines in texts]
        partial = _empty_twin(folder)
        (partial / "source.spm").write_bytes(protos[0])
        (partial / "target.spm").write_bytes(protos[-1])
        partial.rename(folder)
    return Vocabularies(*(Vocabulary((folder / f"{side}.spm").read_bytes()) for side in Vocabularies._fields))


class Side:
    """One language of a corpus. Every sentence ends with END."""

    def __init__(self, folder: Path, name: str) -> None:
        self.pieces = np.memmap(folder / f"{name}.bin", np.uint16, "r").view(np.ndarray)
        self.starts = np.load(folder / f"{name}.npy", mmap_mode="r").view(np.ndarray)
        self.lengths = np.diff(self.starts).astype(np.int32)

    def padded(self, pairs: np.ndarray) -> np.ndarray:
        lengths = self.lengths[pairs]
        places = np.arange(lengths.max())
        pieces = self.pieces.take(self.starts[pairs][:, None] + places, mode="clip")
        return np.where(places < lengths[:, None], pieces, 0).astype(np.int64)


class Corpus:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.summary = json.loads((folder / "summary.json").read_text(encoding="utf-8"))
        self.source, self.target = Side(folder, "source"), Side(folder, "target")

    def __len__(self) -> int:
        return len(self.source.lengths)

    def image_names(self) -> list[str]:
        return list(read_lines(self.folder / "images.txt"))

    @classmethod
    def prepare(cls, parts: Sequence[Files], data: DataConfig, vocabularies: Vocabularies, cache: Path) -> "Corpus":
        """Encodes the text, unless the cache has it for the same files and settings."""
        protos = [hashlib.sha256(vocabulary.proto).hexdigest() for vocabulary in vocabularies]
        settings = (protos, data.max_pieces, data.max_ratio, data.mask_words, data.mask_last)
        folder = cache / f"corpus-{_fingerprint(parts, *settings)}"
        if not folder.exists():
            log.info("Encoding the training text")
            partial = _empty_twin(folder)
            _encode(parts, data, vocabularies, partial)
            partial.rename(folder)
        corpus = cls(folder)
        dropped = ", ".join(f"{count:,} {reason}" for reason, count in corpus.summary["dropped"].items())
        log.info("%s training pairs; dropped: %s", f"{len(corpus):,}", dropped or "none")
        return corpus


def _encode(parts: Sequence[Files], data: DataConfig, vocabularies: Vocabularies, folder: Path) -> None:
    end = array("H", [END]).tobytes()
    dropped: Counter[str] = Counter()
    source_sizes, target_sizes = array("q", [0]), array("q", [0])
    source_words = target_words = 0
    with (
        (folder / "source.bin").open("wb") as sources,
        (folder / "target.bin").open("wb") as targets,
        (folder / "images.txt").open("w", encoding="utf-8") as images,
    ):
        for source_line, target_line, image in read_rows(parts):
            source, target = source_line.split(), target_line.split()
            if not source or not target:
                dropped["with a blank side"] += 1
                continue
            if not 1 / data.max_ratio <= len(source) / len(target) <= data.max_ratio:
                dropped["past data.max_ratio"] += 1
                continue
            source_ids = vocabularies.source.pack(mask_source(source, data))
            target_ids = vocabularies.target.pack(target)
            if max(len(source_ids), len(target_ids)) > data.max_pieces * len(end):
                dropped["past data.max_pieces"] += 1
                continue
            source_sizes.append(sources.write(source_ids + end))
            target_sizes.append(targets.write(target_ids + end))
            images.write(image + "\n")
            source_words += len(source)
            target_words += len(target)
    if not source_words:
        raise UserError(f"{parts[0].source}: no training pair is left after cleaning. Dropped: {dict(dropped)}")
    np.save(folder / "source.npy", np.cumsum(source_sizes) // len(end))
    np.save(folder / "target.npy", np.cumsum(target_sizes) // len(end))
    summary = {"dropped": dropped, "source_words": source_words, "target_words": target_words}
    (folder / "summary.json").write_text(json.dumps(summary), encoding="utf-8")


def _sample(parts: Sequence[Files]) -> list[tuple[str, ...]]:
    """A reservoir sample of the pairs, the same every time."""
    draw = random.Random(0)
    kept: list[tuple[str, ...]] = []
    for seen, row in enumerate(row[:2] for row in read_rows(parts) if row[0] and row[1]):
        if seen < VOCABULARY_SAMPLE:
            kept.append(row)
        elif (place := int(draw.random() * (seen + 1))) < VOCABULARY_SAMPLE:
            kept[place] = row
    if not kept:
        raise UserError(f"{parts[0].source} and {parts[0].target} hold no sentence pair")
    return kept


def _fingerprint(parts: Sequence[Files], *settings: object) -> str:
    """Changes when a file is written to, without reading gigabytes at every start."""
    paths = [path for part in parts for path in part if path]
    files = [(str(path.resolve()), path.stat().st_size, path.stat().st_ctime_ns) for path in paths]
    return hashlib.sha256(json.dumps([FORMAT, files, settings]).encode()).hexdigest()[:16]


def _empty_twin(folder: Path) -> Path:
    partial = folder.with_suffix(".partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    return partial
