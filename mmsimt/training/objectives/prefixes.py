"""The lattice of a pretrained translator. One pass over a source prefix gives a column of it."""

import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor

from mmsimt.backends import Prediction, Source
from mmsimt.backends.signals import Leaders, changes
from mmsimt.models.fusions.prior import WordPrior
from mmsimt.models.layers import Memory
from mmsimt.models.model import Model
from mmsimt.training.objectives.lattice import Lattice, spread
from mmsimt.training.objectives.shortlist import Shortlist, Verdict

if TYPE_CHECKING:
    from mmsimt.backends.huggingface import HuggingFaceBackend

RIVALS = 8  # of the whole sentence's best pieces; any other counts as impossible
CELLS_AT_ONCE = {"cpu": 16, "cuda": 2048}  # each has logits for the whole vocabulary


class PrefixCells(NamedTuple):
    """The scored cells of some sentences, packed, and then the shape of their lattices."""

    places: Tensor  # in the flattened [batch, target, source] lattice
    states: Tensor
    newest: Tensor  # the last source piece that has been read
    signals: Tensor
    leaders: Tensor  # the pieces of `Leaders`
    leader_log_probs: Tensor
    log_probs: Tensor  # of the target piece
    lag: Tensor  # words read less words written
    candidates: Tensor  # [cells, the fusion's count or 1]: the best pieces
    candidate_log_probs: Tensor
    regret: Tensor  # how much less likely than the target piece the whole sentence makes each
    targets: Tensor  # [batch, target]
    lags: Tensor  # [batch, target, source]: words from the diagonal in the rows that end a word, and else 0
    source_lengths: Tensor
    target_lengths: Tensor

    def judge(self, model: Model, image: Memory) -> Verdict:
        network, m = model.network, self.lags.shape[2]
        head = network.heads["action"]
        seen = torch.cat([self.signals, self._changes()], dim=1) if head.options.compares else self.signals
        writing = head(self.states, network.embed_source(self.newest), seen)
        row = self.places // m
        shortlist = Shortlist(
            self.candidate_log_probs, self.candidates == self.targets.flatten()[row, None], self.regret
        )
        if image and isinstance(network.fusion, WordPrior):
            pad = model.vocabularies.target.pad
            shortlist = shortlist.with_evidence(network.fusion, image, self.candidates, self.targets, row, pad)
            unfinished = self.places % m + 1 < self.source_lengths[row // self.targets.shape[1]]
            assert shortlist.lifts is not None
            shortlist = shortlist._replace(lifts=shortlist.lifts * unfinished[:, None])
        return shortlist.judge(network.fusion, writing)

    def lattice(self, scores: Tensor, write_logits: Tensor, lag_cost: float) -> Lattice:
        """From a score and a logit for each cell."""
        words, writes = (spread(each, self.places, self.lags.shape) for each in (scores, write_logits))
        return Lattice(words, writes, self.source_lengths, self.target_lengths, -lag_cost * self.lags)

    def _changes(self) -> Tensor:
        """Against the cell on the left, where that was scored."""
        numbers = torch.arange(len(self.places), device=self.places.device)
        left = numbers.new_full((self.lags.numel(),), -1).index_copy(0, self.places, numbers)[self.places - 1]
        now = Leaders(self.leaders, self.leader_log_probs, self.states)
        return changes(
            now, Leaders._make(each[left] for each in now), (left >= 0) & (self.places % self.lags.shape[2] > 0)
        )


class _Cell(NamedTuple):
    sentence: int
    row: int
    read: int


@torch.no_grad()
def score_prefixes(
    backend: "HuggingFaceBackend", sources: list[Source], targets: list[list[int]], band: tuple[float, float]
) -> PrefixCells:
    """Scores the last column, and the cells whose lag lies within `band`. Each target has its end."""
    word_end, lengths = backend.tokenizer.word_end, [len(source.unit_ends) for source in sources]
    n, m = max(map(len, targets)), max(lengths)
    written, lags = torch.zeros(len(sources), n, dtype=torch.int64), torch.zeros(len(sources), n, m)
    wholes, partial = [], []
    for sentence, (target, length) in enumerate(zip(targets, lengths, strict=True)):
        ends = torch.tensor(target) == word_end
        words = written[sentence, : len(target)] = ends.cumsum(0) - ends.long()
        lag = torch.arange(1, m + 1) - words[:, None] * length / words[-1].clamp(min=1)
        lags[sentence, : len(target)] = lag * ends[:, None]
        wholes.append([_Cell(sentence, row, length) for row in range(len(target))])
        for read, column in enumerate(((band[0] <= lag) & (lag <= band[1]))[:-1, : length - 1].T.tolist(), 1):
            partial.append([_Cell(sentence, row, read) for row, wanted in enumerate(column) if wanted])

    device, parts = backend.device, []
    written = written.flatten().to(device)
    rivals = torch.zeros(len(written), RIVALS, dtype=torch.int64, device=device)
    shares, targets_share = torch.zeros(rivals.shape, device=device), torch.zeros(len(written), device=device)
    for columns in (wholes, list(filter(None, partial))):
        for cells, prediction in _predict(backend, sources, targets, columns):
            rows = backend.tensor([cell.sentence * n + cell.row for cell in cells])
            log_probs = prediction.log_probs_of(backend.tensor([targets[cell.sentence][cell.row] for cell in cells]))
            if columns is wholes:
                best, rivals[rows] = prediction.top(RIVALS)
                shares[rows], targets_share[rows] = best.exp(), log_probs.exp()
            candidate_log_probs, candidates = _candidates(prediction, backend.model.network.fusion.candidates)
            # Where the best candidate stays the best, the model's own choice is written.
            outcomes = torch.cat([prediction.pieces[:, None], candidates[:, 1:]], dim=1)
            own_shares = (shares[rows, None] * (rivals[rows, None] == outcomes[..., None])).sum(2)
            # Where the model would end too soon, the engine reads on, so the head must not count on a write.
            regret = (targets_share[rows, None] - own_shares).clamp(min=0)
            regret = regret.masked_fill(prediction.wants_to_end[:, None], 1)
            reads = [cell.read for cell in cells]
            seen = backend.observe(prediction, [sources[cell.sentence] for cell in cells], reads, written[rows])
            counts, states = backend.tensor(reads), prediction.states.bfloat16()
            places, lag = rows * m + counts - 1, counts - written[rows]
            leaders = Leaders.of(prediction)[:2]
            parts.append((places, states, *seen, *leaders, log_probs, lag, candidates, candidate_log_probs, regret))
    shape = backend.padded(targets), lags.to(device), backend.tensor(lengths), backend.tensor([*map(len, targets)])
    return PrefixCells._make((*map(torch.cat, zip(*parts, strict=True)), *shape))


def _candidates(prediction: Prediction, count: int) -> tuple[Tensor, Tensor]:
    """Without a fusion that wants them, the slow search for the best few is spared."""
    return prediction.top(count) if count else (prediction.best[:, :1], prediction.pieces[:, None])


def _predict(
    backend: "HuggingFaceBackend", sources: list[Source], targets: list[list[int]], columns: list[list[_Cell]]
) -> Iterator[tuple[list[_Cell], Prediction]]:
    word_end = backend.tokenizer.word_end
    # For each row, the model's own pieces before it. A word's end and the piece after it share a position.
    positions = [[0, *itertools.accumulate(piece != word_end for piece in target)] for target in targets]
    lasts = [column[-1] for column in columns]
    contexts = [backend.context(sources[sentence], read, targets[sentence][:row]) for sentence, row, read in lasts]
    for batch in backend.in_batches(contexts):
        firsts = [positions[columns[place][0].sentence][columns[place][0].row] for place in batch]
        outputs = backend.runner.run([contexts[place] for place in batch], firsts, {})
        cells, numbers, start = [], [], 0
        for place, first in zip(batch, firsts, strict=True):
            for sentence, row, _ in columns[place]:
                last = targets[sentence][row - 1] if row else -1
                numbers.append((start + positions[sentence][row] - first, last, contexts[place].closed))
            cells += columns[place]
            start += len(contexts[place].target) - first + 1
        step = CELLS_AT_ONCE.get(backend.device.type, 16)
        for start in range(0, len(cells), step):
            own, last_pieces, may_end = backend.tensor(numbers[start : start + step]).unbind(1)
            yield cells[start : start + step], backend.prediction(outputs.at(own), last_pieces, may_end)
