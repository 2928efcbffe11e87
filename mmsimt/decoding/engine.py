"""The one scheduler of reads and writes. Scoring, validation, roll-outs, live streams and the server all drive it."""

import itertools
import math
import operator
from collections.abc import Iterable, Sequence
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
        self._ends_unit = self.model.unit_ending_pieces()
        self._starts_unit = target.starts_word.tolist() if in_words else [False] * len(target)

    @torch.inference_mode()
    def advance(self, hypotheses: Sequence[Hypothesis], max_steps: float = math.inf) -> None:
        """Runs each hypothesis until it is done or needs source that has not arrived, for `max_steps` at most."""
        by_policy: dict[Policy, list[Hypothesis]] = {}
        for policy, members in itertools.groupby(_ready(hypotheses), operator.attrgetter("policy")):
            by_policy.setdefault(policy, []).extend(members)
        ready = list(itertools.chain.from_iterable(by_policy.values()))
        self._open([hypothesis for hypothesis in ready if not hypothesis.opened])
        self.backend.extend(list(dict.fromkeys(hypothesis.source for hypothesis in ready)))
        for policy, group in by_policy.items():
            if isinstance(policy, Consecutive) and policy.beam > 1:
                beam_search(self.backend, self._guard, group, policy.beam)
                ready = _ready(ready)
        steps, kinds = 0, {policy.closes_prefix for policy in by_policy}
        while ready and steps < max_steps:
            for closed in kinds:
                own = ready if len(kinds) == 1 else [each for each in ready if each.policy.closes_prefix == closed]
                if own:
                    self._step(own, closed)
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
            if gives_up[place] or pieces[place] == self._end:
                writes[place] = writes[place] and hypothesis.has_read_all
            if writes[place] and pieces[place] != self._end:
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
            if len(places) == len(group):
                states.append(decision.states)
            elif places:
                states.append(decision.states[self.backend.tensor(places)])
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
        uncounted = hypothesis.policy.uncounted
        hypothesis.delays.append(hypothesis.read - (uncounted if uncounted and not hypothesis.has_read_all else 0))

    def _ask(self, group: list[Hypothesis], own: Prediction) -> Decision:
        """A stream that has read everything has no choice."""
        forced = [each.has_read_all for each in group]
        if all(forced) or type(group[0].policy).write is Policy.write:
            return Decision([True] * len(group), own.pieces.tolist(), own.states, own)
        notes = [each.notes for each in group]
        step = Step(self.backend, group, own, notes, lambda places: self._finish([group[place] for place in places]))
        answers = group[0].policy.write(step)
        pieces, states = own.pieces, own.states
        if step.prediction is not own:
            must = self.backend.tensor(forced).bool()
            pieces = torch.where(must, pieces, step.prediction.pieces)
            states = torch.where(must[:, None], states, step.prediction.states)
        if answers.shape != pieces.shape:
            answers = answers.expand_as(pieces)
        wanted, best = _to_lists(answers, pieces)
        return Decision(
            [must or bool(own) for must, own in zip(forced, wanted, strict=True)], best, states, step.prediction
        )


def _to_lists(*tensors: Tensor) -> list[list[int]]:
    """The host waits for a GPU only once."""
    return [each.tolist() for each in tensors] if tensors[0].is_cpu else torch.stack(tensors).tolist()


def _ready(hypotheses: Sequence[Hypothesis]) -> list[Hypothesis]:
    """Those that have a step to take, after the reads that need no decision."""
    for hypothesis in hypotheses:
        hypothesis.catch_up()
    return [hypothesis for hypothesis in hypotheses if hypothesis.can_step]
