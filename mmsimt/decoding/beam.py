"""Beam search over whole sentences, through any backend."""

from typing import NamedTuple

from mmsimt.backends import Backend
from mmsimt.decoding.hypothesis import Hypothesis
from mmsimt.decoding.loops import LoopGuard


class Candidate(NamedTuple):
    score: float  # its log-probability; once it is finished, the mean for each piece
    pieces: list[int]


class Beam:
    """The search for one sentence. A finished translation keeps its place, so the beam narrows until it is empty."""

    def __init__(self, hypothesis: Hypothesis, width: int, guard: LoopGuard, end: int) -> None:
        self.rows = [Hypothesis(hypothesis.source, hypothesis.policy, read=hypothesis.read) for _ in range(width)]
        self.live = [Candidate(0.0, [])]  # one for each of the first rows
        self.finished: list[Candidate] = []
        self._guard, self._end = guard, end

    @property
    def live_rows(self) -> list[Hypothesis]:
        return self.rows[: len(self.live)]

    def grow(self, log_probs: list[list[float]], pieces: list[list[int]]) -> list[int]:
        """Takes the best next pieces of each live path. Gives the place of each new path's parent."""
        candidates = [
            (path.score + log_prob, place, piece)
            for place, path in enumerate(self.live)
            for log_prob, piece in zip(log_probs[place], pieces[place], strict=True)
        ]
        parents, self.live, origins = self.live, [], []
        for score, place, piece in sorted(candidates, reverse=True)[: len(self.rows) - len(self.finished)]:
            row, before = self.rows[len(self.live)], parents[place].pieces
            ends = piece == self._end or self._guard.would_loop(row, before, piece)
            row.pieces = before if ends else [*before, piece]
            if ends or row.capped:
                self.finished.append(Candidate(score / (len(before) + 1), row.pieces))
            else:
                self.live.append(Candidate(score, row.pieces))
                origins.append(place)
        return origins


def beam_search(backend: Backend, guard: LoopGuard, hypotheses: list[Hypothesis], width: int) -> None:
    """Finishes each hypothesis with the translation of the best mean log-probability per piece."""
    beams = [Beam(hypothesis, width, guard, backend.model.vocabularies.target.end) for hypothesis in hypotheses]
    every_row = [row for beam in beams for row in beam.rows]
    backend.open(every_row)
    rows = [row for beam in beams for row in beam.live_rows]
    while rows:
        prediction = backend.predict(rows)
        log_probs, pieces = (top.tolist() for top in prediction.top(width))
        places, end = [], 0
        for beam in beams:
            start, end = end, end + len(beam.live)
            places += [start + place for place in beam.grow(log_probs[start:end], pieces[start:end])]
        origins = [rows[place] for place in places]
        rows = [row for beam in beams for row in beam.live_rows]
        if rows:
            backend.reorder(rows, origins)
            backend.commit(rows, prediction.states[places])
    backend.close(every_row)
    for hypothesis, beam in zip(hypotheses, beams, strict=True):
        hypothesis.pieces, *hypothesis.runners_up = (path.pieces for path in sorted(beam.finished, reverse=True))
        hypothesis.delays = [hypothesis.read] * len(hypothesis.pieces)
        hypothesis.done = True
