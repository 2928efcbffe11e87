"""Parallel text, cleaned and encoded once into memory-mapped arrays."""

import hashlib
import itertools
import json
import logging
import math
import random
import shutil
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmsimt.config.schema import DataConfig, Split
from mmsimt.data.subwords import MASK_WORD, Subwords
from mmsimt.data.tokenizer import Tokenizer, Vocabularies
from mmsimt.data.words import CHARACTERS_PER_WORD, source_words, target_words
from mmsimt_common.errors import UserError
from mmsimt_common.files import digest, stamp
from mmsimt_common.lines import read_lines
from mmsimt_common.progress import activity

log = logging.getLogger(__name__)

FORMAT = 2
VOCABULARY_SAMPLE = 500_000  # pairs; more costs gigabytes and changes little


class Files(NamedTuple):
    """Files whose lines belong together."""

    source: Path
    target: Path
    images: Path | None = None


class Part(NamedTuple):
    """Training files, and which of their sides are read a character at a time."""

    files: Files
    source_characters: bool = False
    target_characters: bool = False

    def words(self, source: str, target: str) -> tuple[list[str], list[str]]:
        return source_words(source, self.source_characters), target_words(target, self.target_characters)

    def length_ratio(self, source: list[str], target: list[str]) -> float:
        source_length = math.ceil(len(source) / CHARACTERS_PER_WORD) if self.source_characters else len(source)
        target_length = math.ceil(len(target) / CHARACTERS_PER_WORD) if self.target_characters else len(target)
        return source_length / target_length


def split_files(data: DataConfig, split: Split) -> list[Files]:
    columns = [split.source, split.target, split.images] if split.images else [split.source, split.target]
    return [Files(*map(data.path, names)) for names in zip(*columns, strict=True)]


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


def read_pairs(parts: Sequence[Files]) -> Iterator[tuple[str, str]]:
    """Those without a blank side."""
    return ((source, target) for source, target, _ in read_rows(parts) if source and target)


def mask_source(words: list[str], data: DataConfig) -> list[str]:
    if not data.mask_words and not data.mask_last:
        return words
    shown = len(words) - data.mask_last
    return [word if place < shown and word not in data.mask_words else MASK_WORD for place, word in enumerate(words)]


def learn_vocabularies(parts: Sequence[Part], data: DataConfig, cache: Path) -> Vocabularies:
    languages = sorted({each.target for each in data.each_pair()})
    tags = languages if len(languages) > 1 else []
    folder = cache / f"vocabulary-{_fingerprint(parts, data.vocabulary, data.joint_vocabulary, tags, data.tokenized)}"
    if not folder.exists():
        with activity("Learning subwords"):
            pairs = sample(((part, pair) for part in parts for pair in read_pairs([part.files])), VOCABULARY_SAMPLE)
            if not pairs:
                raise UserError(f"{parts[0].files.source} and {parts[0].files.target} hold no sentence pair")
            sources, targets = zip(*(map(" ".join, part.words(*pair)) for part, pair in pairs), strict=True)
            texts = [sources + targets] if data.joint_vocabulary else [sources, targets]
            protos = [Subwords.train(lines, data.vocabulary, tags, data.tokenized).stored for lines in texts]
        partial = _empty_twin(folder)
        (partial / "source.spm").write_bytes(protos[0])
        (partial / "target.spm").write_bytes(protos[-1])
        partial.rename(folder)
    return Vocabularies(*(Subwords((folder / f"{side}.spm").read_bytes()) for side in Vocabularies._fields))


class Side:
    """One language of a corpus. Every sentence ends with its end piece."""

    def __init__(self, folder: Path, name: str, tokenizer: Tokenizer) -> None:
        self.pad = tokenizer.pad
        self.pieces = np.memmap(folder / f"{name}.bin", tokenizer.dtype, "r").view(np.ndarray)
        self.starts = np.load(folder / f"{name}.npy", mmap_mode="r").view(np.ndarray)
        self.lengths = np.diff(self.starts).astype(np.int32)

    def of(self, span: range) -> np.ndarray:
        """All pieces of these sentences."""
        return self.pieces[self.starts[span.start] : self.starts[span.stop]]

    def padded(self, pairs: np.ndarray) -> np.ndarray:
        lengths = self.lengths[pairs]
        places = np.arange(lengths.max())
        pieces = self.pieces.take(self.starts[pairs][:, None] + places, mode="clip")
        return np.where(places < lengths[:, None], pieces, self.pad).astype(np.int64)


class Corpus:
    def __init__(self, folder: Path, vocabularies: Vocabularies, parts: Sequence[Part] = ()) -> None:
        self.folder, self.parts = folder, parts
        self.summary = json.loads((folder / "summary.json").read_text(encoding="utf-8"))
        self.source = Side(folder, "source", vocabularies.source)
        self.target = Side(folder, "target", vocabularies.target)

    def __len__(self) -> int:
        return len(self.source.lengths)

    def span(self, parts: range) -> range:
        """The places of the pairs that these of its files gave."""
        sizes = [part["pairs"] for part in self.summary["parts"]]
        return range(sum(sizes[: parts.start]), sum(sizes[: parts.stop]))

    def image_names(self) -> list[str]:
        return list(read_lines(self.folder / "images.txt"))

    @classmethod
    def prepare(cls, parts: Sequence[Part], data: DataConfig, vocabularies: Vocabularies, cache: Path) -> "Corpus":
        """Encodes the text, unless the cache has it for the same files and settings."""
        protos = [hashlib.sha256(vocabulary.stored).hexdigest() for vocabulary in vocabularies]
        settings = (protos, data.max_pieces, data.max_ratio, data.mask_words, data.mask_last)
        folder = cache / f"corpus-{_fingerprint(parts, *settings)}"
        if not folder.exists():
            partial = _empty_twin(folder)
            with activity("Encoding the training text"):
                _encode(parts, data, vocabularies, partial)
            partial.rename(folder)
        corpus = cls(folder, vocabularies, parts)
        dropped = ", ".join(f"{count:,} {reason}" for reason, count in corpus.summary["dropped"].items())
        log.info("%s training pairs; dropped: %s", f"{len(corpus):,}", dropped or "none")
        return corpus


def _encode(parts: Sequence[Part], data: DataConfig, vocabularies: Vocabularies, folder: Path) -> None:
    source_end, target_end = (each.dtype.type(each.end).tobytes() for each in vocabularies)
    dropped: Counter[str] = Counter()
    source_sizes, target_sizes = array("q", [0]), array("q", [0])
    kept = [{"pairs": 0, "source_words": 0} for _ in parts]
    with (
        (folder / "source.bin").open("wb") as sources,
        (folder / "target.bin").open("wb") as targets,
        (folder / "images.txt").open("w", encoding="utf-8") as images,
    ):
        for part, counts in zip(parts, kept, strict=True):
            for source_line, target_line, image in read_rows([part.files]):
                source, target = part.words(source_line, target_line)
                if not source or not target:
                    dropped["with a blank side"] += 1
                    continue
                if not 1 / data.max_ratio <= part.length_ratio(source, target) <= data.max_ratio:
                    dropped["past data.max_ratio"] += 1
                    continue
                source_ids = vocabularies.source.pack(mask_source(source, data))
                target_ids = vocabularies.target.pack(target)
                if max(len(source_ids) // len(source_end), len(target_ids) // len(target_end)) > data.max_pieces:
                    dropped["past data.max_pieces"] += 1
                    continue
                source_sizes.append(sources.write(source_ids + source_end))
                target_sizes.append(targets.write(target_ids + target_end))
                images.write(image + "\n")
                counts["pairs"] += 1
                counts["source_words"] += len(source)
    if len(source_sizes) == 1:
        raise UserError(f"{parts[0].files.source}: no training pair is left after cleaning. Dropped: {dict(dropped)}")
    np.save(folder / "source.npy", np.cumsum(source_sizes) // len(source_end))
    np.save(folder / "target.npy", np.cumsum(target_sizes) // len(target_end))
    (folder / "summary.json").write_text(json.dumps({"dropped": dropped, "parts": kept}), encoding="utf-8")


def sample[Item](items: Iterable[Item], size: int) -> list[Item]:
    """A reservoir sample, the same every time."""
    draw = random.Random(0)
    kept: list[Item] = []
    for seen, item in enumerate(items):
        if seen < size:
            kept.append(item)
        elif (place := int(draw.random() * (seen + 1))) < size:
            kept[place] = item
    return kept


def _fingerprint(parts: Sequence[Part], *settings: object) -> str:
    """Changes when a file is written to, without reading gigabytes at every start."""
    files = [stamp(path) for part in parts for path in part.files if path]
    return digest([FORMAT, files, [part[1:] for part in parts], settings])


def _empty_twin(folder: Path) -> Path:
    partial = folder.with_suffix(".partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    return partial
