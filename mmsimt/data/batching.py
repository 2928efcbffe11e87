"""Token-budget batches of similar length, with their images."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mmsimt.config.schema import Unit
from mmsimt.data.corpus import Corpus
from mmsimt.data.pictures import TrainingPictures
from mmsimt.data.tokenizer import Tokenizer, Vocabularies


class Output(NamedTuple):
    """What a model may write for one language pair."""

    pair: str
    start: int  # the piece before the first
    pieces: np.ndarray | None = None  # ascending; None is the whole vocabulary


class Batch(NamedTuple):
    """Sentences of one language pair. A unit is what one read takes: a word or a piece."""

    pairs: tuple[int, ...]  # places in the corpus
    source: Tensor  # [batch, source pieces]
    source_lengths: Tensor  # [batch], in units
    visible: Tensor  # [batch, source units]: pieces seen after each read; the end arrives with the last unit
    target: Tensor  # [batch, target pieces]
    target_lengths: Tensor  # [batch], in pieces, with the end
    written: Tensor  # [batch, target pieces]: complete target units before each piece
    real: Tensor  # flat places of the target that are not padding
    output: Output
    regions: Tensor | None = None  # [batch, regions, feature width]
    region_counts: Tensor | None = None

    @property
    def previous(self) -> Tensor:
        return torch.nn.functional.pad(self.target[:, :-1], (1, 0), value=self.output.start)

    def wait_k_reads(self, k: Tensor) -> Tensor:
        """[batch, target pieces]: the source units read before each piece. The end waits for the whole source."""
        whole = self.source_lengths[:, None]
        is_end = torch.arange(1, self.target.shape[1] + 1, device=k.device) == self.target_lengths[:, None]
        return torch.where(is_end, whole, torch.minimum(k[:, None] + self.written, whole).clamp(min=1))

    def unpadded(self, values: Tensor) -> Tensor:
        """From [batch, target pieces, ...], those of the pieces that are not padding, one after another."""
        return values.flatten(0, 1).index_select(0, self.real)

    def output_layer(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        """The rows of `weight` that the target language uses, and the target as places among them."""
        if self.output.pieces is None:
            return weight, self.target
        pieces = torch.from_numpy(self.output.pieces).to(weight.device, non_blocking=True)
        return weight.index_select(0, pieces), torch.searchsorted(pieces, self.target)

    def to(self, device: torch.device) -> "Batch":
        if device.type == "cpu":
            return self
        return Batch._make(
            part.pin_memory().to(device, non_blocking=True) if isinstance(part, Tensor) else part for part in self
        )


@dataclass
class Dataset:
    corpus: Corpus
    vocabularies: Vocabularies
    unit: Unit
    pairs: np.ndarray  # the places in the corpus to train on
    outputs: dict[range, Output]  # for the places of each language pair
    temperature: float = 1.0
    pair_weights: dict[str, float] = field(default_factory=dict)
    pictures: TrainingPictures | None = None
    blank_features: int = 0  # without `pictures`: the width of those that the network expects, if any

    def plan(self, tokens: int, sentences: int | None, random: np.random.Generator) -> list[np.ndarray]:
        """An epoch's batches, each of at most `tokens` padded pieces a side (or of one pair).

        A language pair's share of the sentences goes by its size to the power of 1 / temperature, times its weight.
        """
        groups = [self.pairs[(span.start <= self.pairs) & (self.pairs < span.stop)] for span in self.outputs]
        weights = np.array([len(group) for group in groups]) ** (1 / self.temperature)
        weights *= [self.pair_weights.get(output.pair, 1.0) for output in self.outputs.values()]
        counts = np.rint(len(self.pairs) * weights / weights.sum()).astype(int)
        drawn = [np.resize(random.permutation(group), count) for group, count in zip(groups, counts, strict=True)]
        return [
            batch for pairs in drawn for kind in self._by_picture(pairs) for batch in self._cut(kind, tokens, sentences)
        ]

    def _by_picture(self, pairs: np.ndarray) -> list[np.ndarray]:
        """Sentences without a picture keep to themselves, so that no time goes into their padding."""
        pictured = np.zeros(len(pairs), bool) if self.pictures is None else self.pictures.has(pairs)
        return [kind for kind in (pairs[pictured], pairs[~pictured]) if len(kind)]

    def _cut(self, pairs: np.ndarray, tokens: int, sentences: int | None) -> list[np.ndarray]:
        source, target = self.corpus.source.lengths[pairs], self.corpus.target.lengths[pairs]
        # Bands of target length, each sorted by source length; every other one runs backwards so that their ends meet.
        ratio = 1 + min(0.2, 1.5 * (tokens / target.sum()) ** 0.5)
        band = np.unique((np.log(np.arange(1, target.max() + 1)) / np.log(ratio)).astype(int), return_inverse=True)[1]
        band = band.astype(np.int32)[target - 1]
        order = np.argsort(band * 2**12 + np.where(band % 2, -source, source), kind="stable")
        pairs, sizes = pairs[order], np.maximum(source, target)[order]
        batches = []
        start = 0
        while start < len(pairs):
            longest = np.maximum.accumulate(sizes[start : start + min(tokens // sizes[start], sentences or tokens)])
            count = max(1, int((longest * np.arange(1, len(longest) + 1) <= tokens).sum()))
            batches.append(pairs[start : start + count])
            start += count
        return batches

    def target_pieces(self, pairs: np.ndarray) -> int:
        return int(self.corpus.target.lengths[pairs].sum())

    def batch(self, pairs: np.ndarray, seed: Sequence[int] = (0,)) -> Batch:
        """`seed` decides whatever is drawn for it."""
        source, target = self.corpus.source.padded(pairs), self.corpus.target.padded(pairs)
        output = next(output for span, output in self.outputs.items() if int(pairs[0]) in span)
        batch = collate(tuple(pairs.tolist()), source, target, self.vocabularies, self.unit, output)
        if self.blank_features:
            blank = torch.zeros(len(pairs), 1, self.blank_features)
            return batch._replace(regions=blank, region_counts=torch.zeros(len(pairs), dtype=torch.int64))
        if self.pictures is None:
            return batch
        random = np.random.default_rng([*seed, pairs[0]])
        regions, counts = map(torch.from_numpy, self.pictures.read(pairs, random))
        return batch._replace(regions=regions[:, : max(1, int(counts.max()))], region_counts=counts)


def collate(
    pairs: tuple[int, ...],
    source: np.ndarray,
    target: np.ndarray,
    vocabularies: Vocabularies,
    unit: Unit,
    output: Output,
) -> Batch:
    """A batch without images, from padded pieces."""

    def ends_unit(pieces: np.ndarray, tokenizer: Tokenizer) -> np.ndarray:
        return (
            tokenizer.last_pieces(pieces) if unit == "word" else (pieces != tokenizer.pad) & (pieces != tokenizer.end)
        )

    source_ends, target_ends = ends_unit(source, vocabularies.source), ends_unit(target, vocabularies.target)
    source_lengths = source_ends.sum(1)
    visible = np.repeat((source != vocabularies.source.pad).sum(1, keepdims=True), source_lengths.max(), axis=1)
    units = source_ends.cumsum(1)
    rows, places = np.nonzero(source_ends & (units < source_lengths[:, None]))
    visible[rows, units[rows, places] - 1] = places + 1
    real = target != vocabularies.target.pad
    return Batch(
        pairs=pairs,
        source=torch.from_numpy(source),
        source_lengths=torch.from_numpy(source_lengths),
        visible=torch.from_numpy(visible),
        target=torch.from_numpy(target),
        target_lengths=torch.from_numpy(real.sum(1)),
        written=torch.from_numpy(target_ends.cumsum(1) - target_ends),
        real=torch.from_numpy(np.flatnonzero(real)),
        output=output,
    )
