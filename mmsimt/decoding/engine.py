"""The one scheduler of reads and writes. Scoring, validation, roll-outs, live streams and the server all drive it."""

import itertools
import math
from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from mmsimt.backends import Backend, Prediction
from mmsimt.decoding.beam import beam_search
from mmsimt.decoding.hypothesis import Hypothesis
from mmsimt.decoding.loops import LoopGuard
from mmsimt.policies import Policy, Step
from mmsimt.policies.rules import Consecutive


class Decision(NamedTuple):
    """For each stream of a group: whether it writes, and if so what, and from which state."""

    writes: list[bool]
    pieces: list[int]
    states: Tensor
    chosen: Prediction  # by the policy, for the streams that have source left to read


class Engine:
    """Steps any number of hypotheses together. They may join and leave between calls, and follow different policies."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.model = backend.model
        target = self.model.vocabularies.target
        self._guard = LoopGuard(target)
        self._end = target.end
        in_words = self.model.card.unit == "word"
        self._ends_unit = target.ends_word.tolist() if in_words else [True] * len(target)
        self._starts_unit = target.starts_word.tolist() if in_words else [False] * len(target)

    @torch.inference_mode()
    def advance(self, hypotheses: Sequence[Hypothesis], max_steps: float = math.inf) -> None:
        """Runs each hypothesis until it is done or needs source that has not arrived, for `max_steps` at most."""
        by_policy: dict[Policy, list[Hypothesis]] = {}
        for hypothesis in _ready(hypotheses):
            by_policy.setdefault(hypothesis.policy, []).append(hypothesis)
        ready = list(itertools.chain.from_iterable(by_policy.values()))
        self._open([hypothesis for hypothesis in ready if not hypothesis.opened])
        self.backend.extend(list(dict.fromkeys(hypothesis.source for hypothesis in ready)))
        for policy, group in by_policy.items():
            if isinstance(policy, Consecutive) and policy.beam > 1:
                beam_search(self.backend, self._guard, group, policy.beam)
                ready = _ready(ready)
        steps = 0
        while ready and steps < max_steps:
            for closed in {hypothesis.policy.closes_prefix for hypothesis in ready}:
                self._step([hypothesis for hypothesis in ready if hypothesis.policy.closes_prefix == closed], closed)
            stepped, ready = ready, _ready(ready)
            if len(ready) < len(stepped):  # a finished row may be all that keeps a whole batch's caches alive
                self.release(hypothesis for hypothesis in stepped if hypothesis.done)
            steps += 1

    def release(self, hypotheses: Iterable[Hypothesis]) -> None:
        """Lets the backend forget hypotheses that will not be advanced again."""
        opened = [hypothesis for hypothesis in hypotheses if hypothesis.opened]
        for hypothesis in opened:
            hypothesis.opened = False
        self.backend.close(opened)

    def decide(self, group: list[Hypothesis], own: Prediction) -> Decision:
        """The policy's answer, as far as the guard against loops lets it stand."""
        decision = self._ask(group, own)
        writes, pieces = decision.writes, decision.pieces
        if decision.chosen is own and not group[0].policy.closes_prefix:
            for place, piece in self.backend.review(group, own, writes).items():
                pieces[place] = piece
        # A pretrained model cannot guess ahead, so where it would end, its second choice is no use.
        gives_up = own.wants_to_end.tolist() if self.model.card.pretrained else [False] * len(group)
        for place, hypothesis in enumerate(group):
            if not hypothesis.has_read_all and (gives_up[place] or pieces[place] == self._end):
                writes[place] = False
            elif writes[place] and pieces[place] != self._end:
                writes[place], pieces[place] = self._guard.check(hypothesis, pieces[place], own, place)
        return decision

    def _open(self, hypotheses: list[Hypothesis]) -> None:
        for hypothesis in hypotheses:
            hypothesis.opened = True
        if hypotheses:
            self.backend.open(hypotheses)

    def _step(self, hypotheses: list[Hypothesis], closed: bool) -> None:
        """One model step for all, then one question to each policy."""
        shared = self.backend.predict(hypotheses, closed=closed)
        writers, states = [], []
        end = 0
        for _, members in itertools.groupby(hypotheses, lambda each: id(each.policy)):
            group = list(members)
            start, end = end, end + len(group)
            decision = self.decide(group, shared if len(group) == len(hypotheses) else shared[start:end])
            places = []
            for place, hypothesis in enumerate(group):
                if not decision.writes[place]:
                    hypothesis.read += 1
                elif decision.pieces[place] == self._end:
                    hypothesis.done = True
                else:
                    self._write(hypothesis, decision.pieces[place])
                    writers.append(hypothesis)
                    places.append(place)
            states.append(decision.states if len(places) == len(group) else decision.states[places])
        if writers:
            self.backend.commit(writers, states[0] if len(states) == 1 else torch.cat(states))

    def _finish(self, hypotheses: list[Hypothesis]) -> list[list[int]]:
        """Each one's greedy translation, if its sentence ended with what it has read. Nothing of it is kept."""
        drafts = [Hypothesis(each.source, each.policy, read=each.read) for each in hypotheses]
        if not drafts:
            return []
        self.backend.open(drafts)
        for draft, hypothesis in zip(drafts, hypotheses, strict=True):
            draft.pieces += hypothesis.pieces
        self.backend.reorder(drafts, hypotheses)
        live = drafts
        while live:
            prediction = self.backend.predict(live, closed=True)
            places = []
            for place, (draft, piece) in enumerate(zip(live, prediction.pieces.tolist(), strict=True)):
                if piece != self._end and not draft.capped and not self._guard.would_loop(draft, draft.pieces, piece):
                    draft.pieces.append(piece)
                    places.append(place)
            if live := [live[place] for place in places]:
                self.backend.commit(live, prediction.states[places])
        self.backend.close(drafts)
        return [draft.pieces for draft in drafts]

    def _write(self, hypothesis: Hypothesis, piece: int) -> None:
        if self._ends_unit[piece] or (self._starts_unit[piece] and hypothesis.pieces):
            hypothesis.written += 1
        hypothesis.pieces.append(piece)
        hypothesis.delays.append(hypothesis.read - (0 if hypothesis.has_read_all else hypothesis.policy.uncounted))

    def _ask(self, group: list[Hypothesis], own: Prediction) -> Decision:
        """A stream that has read everything has no choice."""
        forced = [each.has_read_all for each in group]
        if all(forced) or type(group[0].policy).write is Policy.write:
            return Decision([True] * len(group), own.pieces.tolist(), own.states, own)
        read, written, position, must = self.backend.tensor(
            [
                [each.read for each in group],
                [each.written for each in group],
                [len(each.pieces) for each in group],
                forced,
            ]
        )
        step = Step(
            prediction=own,
            read=read,
            written=written,
            position=position,
            notes=[each.notes for each in group],
            network=self.model.network,
            vocabularies=self.model.vocabularies,
            length_ratio=self.model.direction.length_ratio,
            predict_earlier=partial(self.backend.predict, group),
            predict_closed=partial(self.backend.predict, group, closed=True),
            source_pieces=lambda: [each.read_pieces for each in group],
            pieces_read=lambda behind: self.backend.tensor([each.visible_before(behind) for each in group]),
            attention=partial(self.backend.attention, group, own),
            finish=lambda places: self._finish([group[place] for place in places]),
        )
        must = must.bool()
        writes = group[0].policy.write(step) | must
        pieces, states = own.pieces, own.states
        if step.prediction is not own:
            pieces = torch.where(must, pieces, step.prediction.pieces)
            states = torch.where(must[:, None], states, step.prediction.states)
        return Decision(writes.tolist(), pieces.tolist(), states, step.prediction)


def _ready(hypotheses: Sequence[Hypothesis]) -> list[Hypothesis]:
    """Those that have a step to take, after the reads that need no decision."""
    for hypothesis in hypotheses:
        hypothesis.catch_up()
    return [hypothesis for hypothesis in hypotheses if hypothesis.can_step]
