"""The one incremental decoder. Scoring, validation, roll-outs, live streams and the server all drive it."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from mmsimt.data.subwords import END
from mmsimt.decoding.beam import beam_search
from mmsimt.decoding.loops import LoopGuard
from mmsimt.decoding.model import Model
from mmsimt.decoding.streams import Hypothesis, Source
from mmsimt.models.cache import Cache, Window
from mmsimt.models.layers import Memory, project
from mmsimt.policies import Policy, Prediction, Step
from mmsimt.policies.rules import Consecutive


class Rows:
    """Hands out rows of a cache, and takes them back for reuse."""

    def __init__(self) -> None:
        self.count = 0
        self.free: list[int] = []

    def take(self) -> int:
        if not self.free:
            self.free.append(self.count)
            self.count += 1
        return self.free.pop()


class Engine:
    """Steps any number of hypotheses together. They may join and leave between calls, and follow different policies."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.network = model.network
        self.device = model.network.device
        target = model.vocabularies.target
        self._ends_unit = target.ends_word.tolist() if model.card.unit == "word" else [True] * len(target)
        _, self._start, pieces = model.output
        self._writable = None if pieces is None else torch.from_numpy(pieces).to(self.device)
        weight = self.network.target_embedding.weight.detach()
        self._output_weight = weight if self._writable is None else weight[self._writable]
        self._reranks = self.network.fusion.candidates and "action" in self.network.heads
        self.guard = LoopGuard(target)
        self._slots, self.rows = Rows(), Rows()
        self._images, self._encoder, self._memory, self.tower, self._queries = (Cache() for _ in range(5))

    @torch.inference_mode()
    def advance(self, hypotheses: Sequence[Hypothesis], max_steps: float = float("inf")) -> None:
        """Runs each hypothesis until it is done or needs source that has not arrived, for `max_steps` at most."""
        by_policy: dict[Policy, list[Hypothesis]] = {}
        for hypothesis in filter(Hypothesis.catch_up, hypotheses):
            by_policy.setdefault(hypothesis.policy, []).append(hypothesis)
        ready = list(itertools.chain.from_iterable(by_policy.values()))
        self._encode(list(dict.fromkeys(hypothesis.source for hypothesis in ready)))
        self.start([hypothesis for hypothesis in ready if hypothesis.row is None])
        for policy, group in by_policy.items():
            if isinstance(policy, Consecutive) and policy.beam > 1:
                beam_search(self, group, policy.beam)
        while (ready := list(filter(Hypothesis.catch_up, ready))) and (max_steps := max_steps - 1) >= 0:
            self._step(ready)

    def release(self, hypotheses: Iterable[Hypothesis]) -> None:
        """Frees the cache rows of hypotheses that will not be advanced again, and of their sources."""
        for hypothesis in hypotheses:
            if hypothesis.row is not None:
                self.rows.free.append(hypothesis.row)
            if hypothesis.source.slot is not None:
                self._slots.free.append(hypothesis.source.slot)
            hypothesis.row = hypothesis.source.slot = None

    def start(self, hypotheses: Sequence[Hypothesis]) -> None:
        if hypotheses:
            for hypothesis in hypotheses:
                hypothesis.row = self.rows.take()
            self.feed(hypotheses, None)

    def feed(self, hypotheses: Sequence[Hypothesis], states: Tensor | None) -> None:
        """Gives the network each hypothesis's newest piece, with the state that wrote it."""
        lengths = [len(each.pieces) for each in hypotheses]
        newest = [each.pieces[-1] if each.pieces else self._start for each in hypotheses]
        rows, positions, pieces = self.tensor([[each.row for each in hypotheses], lengths, newest])
        window = Window(self.tower, rows, positions[:, None], max(lengths) + 1)
        self.tower.reserve(self.rows.count, window.length)
        query = self.network.query(pieces[:, None], None if states is None else states[:, None], window)
        self._queries.reserve(self.rows.count, 1)
        self._queries.write("query", rows, torch.zeros_like(window.positions), query)

    def predict(self, hypotheses: Sequence[Hypothesis], behind: int = 0, closed: bool = False) -> Prediction:
        """The next piece, from the source read so far, less `behind` units, or with END after it if `closed`."""
        counts = [each.source.unit_ends[max(each.read - behind, 1) - 1] for each in hypotheses]
        may_end = [closed or (each.has_read_all and not behind) for each in hypotheses]
        slots, rows, visible, ending = self.tensor(
            [[each.source.slot for each in hypotheses], [each.row for each in hypotheses], counts, may_end]
        )
        image = self._image(slots)
        if closed:
            prefixes = [[*pieces, END] for pieces in _read_pieces(hypotheses)]
            memory = self.network.encode(self._padded(prefixes), image)
            visible = self.tensor([len(prefix) for prefix in prefixes])
        else:
            memory = self._memory.read_all(slots, max(counts))
        states = self.network.join(memory, image, self._queries.read("query", rows, 1), visible[:, None])[:, 0]
        logits = project(self.network.readout(states), self._output_weight)
        barred = logits[:, : END + 1].clone()  # padding, the unknown piece and END
        logits[:, :END] = -torch.inf
        logits[:, END].masked_fill_(ending == 0, -torch.inf)
        barred[:, END].masked_fill_(ending == 1, -torch.inf)
        prediction = Prediction(states, logits, barred, self._writable, len(self._ends_unit))
        if self._reranks and any(each.source.regions is not None for each in hypotheses):
            return self._rerank(hypotheses, prediction, self._images.read_all(slots), behind)
        return prediction

    def _rerank(self, hypotheses: Sequence[Hypothesis], plain: Prediction, image: Memory, behind: int) -> Prediction:
        network = self.network
        scores, places = plain.scores.topk(min(network.fusion.candidates, plain.scores.shape[1]))
        lag = self.tensor([each.read - behind - each.written for each in hypotheses])
        writing = network.heads["action"](plain.states, scores[:, :2] - plain.normalizer_given(scores[:, :1]), lag)
        pieces = places if self._writable is None else self._writable[places]
        written = self._padded([each.pieces for each in hypotheses])
        change, eagerness = network.fusion.rerank(scores, pieces, written, writing, image)
        return replace(plain, scores=plain.scores.scatter_add_(1, places, change), writing=writing + eagerness)

    def tensor(self, integers: Sequence[object]) -> Tensor:
        return torch.from_numpy(np.array(integers, dtype=np.int64)).to(self.device)

    def _step(self, hypotheses: list[Hypothesis]) -> None:
        """One model step for all, then one question to each policy."""
        shared = self.predict(hypotheses)
        writers, states = [], []
        end = 0
        for _, members in itertools.groupby(hypotheses, lambda each: id(each.policy)):
            group = list(members)
            start, end = end, end + len(group)
            own = shared[start:end]
            writes, pieces, chosen_states = self._ask(group, own)
            places = []
            for place, (each, write, piece) in enumerate(zip(group, writes, pieces, strict=True)):
                if write and piece != END:
                    write, piece = self.guard.check(each, piece, own, place)
                if not write:
                    each.read += 1
                elif piece == END:
                    each.done = True
                else:
                    each.pieces.append(piece)
                    each.delays.append(each.read if each.has_read_all else each.read - each.policy.uncounted)
                    each.written += self._ends_unit[piece]
                    writers.append(each)
                    places.append(place)
            states.append(chosen_states[places])
        if writers:
            self.feed(writers, torch.cat(states))

    def _ask(self, group: list[Hypothesis], own: Prediction) -> tuple[list[bool], list[int], Tensor]:
        """Which streams write, and their pieces and states. A stream that has read everything has no choice."""
        forced = [each.has_read_all for each in group]
        if all(forced) or type(group[0].policy).write is Policy.write:
            return [True] * len(group), own.pieces.tolist(), own.states
        read, written, position, must = self.tensor(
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
            network=self.network,
            vocabularies=self.model.vocabularies,
            length_ratio=self.model.direction.length_ratio,
            predict_earlier=partial(self.predict, group),
            predict_closed=partial(self.predict, group, closed=True),
            source_pieces=partial(_read_pieces, group),
        )
        must = must.bool()
        writes = group[0].policy.write(step) | must
        pieces, states = own.pieces, own.states
        if step.prediction is not own:
            pieces = torch.where(must, pieces, step.prediction.pieces)
            states = torch.where(must[:, None], states, step.prediction.states)
            writes &= must | (pieces != END)
        return writes.tolist(), pieces.tolist(), states

    def _encode(self, sources: list[Source]) -> None:
        self._admit([source for source in sources if source.slot is None])
        sources = [source for source in sources if source.encoded < len(source.pieces)]
        if not sources:
            return
        pieces = self._padded([source.pieces[source.encoded :] for source in sources])
        starts = [source.encoded for source in sources]
        slots, first = self.tensor([[source.slot for source in sources], starts])
        positions = first[:, None] + torch.arange(pieces.shape[1], device=self.device)
        window = Window(self._encoder, slots, positions, max(starts) + pieces.shape[1])
        for cache in (self._encoder, self._memory):
            cache.reserve(self._slots.count, window.length)
        whole = not any(starts) and all(source.final for source in sources)  # nothing more will need the encoder's past
        memory = self.network.encode(pieces, self._image(slots), None if whole else window)
        _store(self._memory, slots, positions, memory)
        for source in sources:
            source.encoded = len(source.pieces)

    def _admit(self, sources: list[Source]) -> None:
        for source in sources:
            source.slot = self._slots.take()
        detector = self.model.card.detector
        if not sources or detector is None:
            return
        if self.network.fusion.candidates and all(source.regions is None for source in sources):
            self._images.reserve(self._slots.count, 1)
            self._images.clear(self.tensor([source.slot for source in sources]))
            return
        counts = [0 if source.regions is None else len(source.regions) for source in sources]
        regions = np.zeros((len(sources), max(1, *counts), detector.width), np.float16)
        for place, source in enumerate(sources):
            if source.regions is not None:
                regions[place, : counts[place]] = source.regions
        image = self.network.see(torch.from_numpy(regions).to(self.device), self.tensor(counts))
        slots, length = self.tensor([source.slot for source in sources]), next(iter(image.values())).shape[1]
        self._images.reserve(self._slots.count, length)
        self._images.clear(slots)
        _store(self._images, slots, torch.arange(length, device=self.device)[None], image)

    def _image(self, slots: Tensor) -> Memory:
        """What the network's own steps need of the pictures."""
        return {} if self.network.fusion.candidates else self._images.read_all(slots)

    def _padded(self, rows: list[list[int]]) -> Tensor:
        longest = max(map(len, rows))
        return self.tensor([row + [0] * (longest - len(row)) for row in rows])


def _read_pieces(hypotheses: Sequence[Hypothesis]) -> list[list[int]]:
    return [each.source.pieces[: each.visible] for each in hypotheses]


def _store(cache: Cache, rows: Tensor, positions: Tensor, memory: Memory) -> None:
    for name, values in memory.items():
        cache.write(name, rows, positions, values)
