"""Runs one of mmsimt's own networks, whose encoder is causal, so that nothing is computed twice."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from mmsimt.backends.base import Backend, Row, Source
from mmsimt.backends.prediction import Prediction
from mmsimt.models.cache import Cache, PictureCache, Places, Window
from mmsimt.models.layers import Memory, prefix_mask, project
from mmsimt.models.model import Model


@dataclass
class _Held:
    """A source in the caches."""

    place: int
    rows: int = 0  # that are open on it
    encoded: int = 0  # pieces


class NativeBackend(Backend):
    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.network = network = model.network
        self._start = model.output.start
        self._fusion, self._has_pictures = network.fusion, model.card.detector is not None
        self._reranks = network.fusion.candidates and "action" in network.heads
        self._sources: dict[Source, _Held] = {}
        self._rows: dict[Row, int] = {}
        self._source_places, self._row_places = Places(), Places()
        self._images, self._encoder, self._memory = PictureCache(), Cache(), Cache()  # by source
        self._tower, self._queries = Cache(), Cache()  # by row
        self._shown: tuple[list[int], Memory] = [], {}

    @cached_property
    def _output_weight(self) -> Tensor:
        return self.output.select(self.network.output_weight.detach())

    @cached_property
    def _no_picture(self) -> Memory:
        """A stream would compute it again for each sentence."""
        return {} if self._fusion.added_later else self.see([Source(end=0)])

    def open(self, rows: Sequence[Row]) -> None:
        new = []
        for row in rows:
            self._rows[row] = self._row_places.take()
            if row.source not in self._sources:
                self._sources[row.source] = _Held(self._source_places.take())
                new.append(row.source)
            self._sources[row.source].rows += 1
        self._see(new)
        self._feed(rows, None)

    def extend(self, sources: Sequence[Source]) -> None:
        grown = {each: self._sources[each] for each in sources if self._sources[each].encoded < len(each.pieces)}
        if not grown:
            return
        places, starts = [held.place for held in grown.values()], [held.encoded for held in grown.values()]
        pieces = self.pad([source.pieces[held.encoded :] for source, held in grown.items()])
        for cache in (self._encoder, self._memory):
            cache.reserve(self._source_places.count, max(starts) + len(pieces[0]))
        whole = not any(starts) and all(source.final for source in grown)  # nothing more will need the encoder's past
        self._encode(places, starts, pieces, self._image(places, grown), whole)
        for source, held in grown.items():
            held.encoded = len(source.pieces)

    def predict(self, rows: Sequence[Row], behind: int = 0, closed: bool = False) -> Prediction:
        return self._predict(rows, behind, closed)

    def review(self, rows: Sequence[Row], prediction: Prediction, writes: list[bool]) -> dict[int, int]:
        """Where a picture only tips a near tie, it would change a word for nothing, so the translator's own stands."""
        margin = self._fusion.margin
        places = [
            place for place, row in enumerate(rows) if margin and writes[place] and row.source.regions is not None
        ]
        if not places:
            return {}
        best = prediction.best.tolist()
        places = [place for place in places if best[place][0] - best[place][1] < margin]
        if not places:
            return {}
        plain, own = self._predict([rows[place] for place in places], 0, False, blind=True), self.tensor(places)
        leads = prediction.scores[own, prediction.places[own]] - prediction.scores[own, plain.places]
        found = zip(places, plain.pieces.tolist(), leads.tolist(), strict=True)
        return {place: piece for place, piece, lead in found if lead < margin}

    def attention(self, rows: Sequence[Row], prediction: Prediction) -> Tensor:
        """It takes another pass of the joiner, so that no other policy pays for it."""
        counts, own = [row.visible for row in rows], [self._sources[row.source].place for row in rows]
        sources, places, visible, ends = self.tensor(
            [own, [self._rows[row] for row in rows], counts, [row.has_read_all for row in rows]]
        )
        memory, image = self._memory.read_all(sources, max(counts)), self._image(own, (row.source for row in rows))
        shares = self.network.attention(memory, image, self._queries.read("query", places, 1), visible[:, None])
        return shares * prefix_mask(visible - ends, max(counts))[:, None]

    def commit(self, rows: Sequence[Row], states: Tensor) -> None:
        self._feed(rows, states)

    def reorder(self, rows: Sequence[Row], origins: Sequence[Row]) -> None:
        old, new = self.tensor([[self._rows[row] for row in each] for each in (origins, rows)])
        self._tower.copy(old, new, max(len(row.pieces) for row in rows) + 1)
        self._queries.copy(old, new, 1)

    def close(self, rows: Sequence[Row]) -> None:
        for row in rows:
            self._row_places.give_back(self._rows.pop(row))
            held = self._sources[row.source]
            held.rows -= 1
            if not held.rows:
                self._source_places.give_back(self._sources.pop(row.source).place)

    def _predict(self, rows: Sequence[Row], behind: int, closed: bool, blind: bool = False) -> Prediction:
        sources, places = [self._sources[row.source].place for row in rows], [self._rows[row] for row in rows]
        image = {} if blind else self._image(sources, (row.source for row in rows))
        if closed:
            prefixes = [row.read_pieces + [row.source.end] * (not row.has_read_all) for row in rows]
            memory = self.network.encode(self.padded(prefixes), image)
            states, logits = self._score(rows, memory, image, *self.tensor([places, [*map(len, prefixes)]]))
        else:
            counts = [row.source.unit_ends[max(row.read - behind, 1) - 1] for row in rows]
            states, logits = self._join(rows, sources, places, counts, image)
        may_end = [closed or (not behind and row.has_read_all) for row in rows]
        prediction = self.output.prediction(states, logits, self.tensor(may_end) if any(may_end) else None)
        if self._reranks and image:
            return self._rerank(rows, prediction, image, behind)
        return prediction

    def _encode(
        self, places: list[int], starts: list[int], pieces: list[list[int]], image: Memory, whole: bool
    ) -> None:
        rows, first = self.tensor([places, starts])
        positions = first[:, None] + torch.arange(len(pieces[0]), device=self.device)
        window = None if whole else Window(self._encoder, rows, positions, max(starts) + len(pieces[0]))
        self._memory.write_all(rows, positions, self.network.encode(self.tensor(pieces), image, window))

    def _join(
        self, rows: Sequence[Row], sources: list[int], places: list[int], counts: list[int], image: Memory
    ) -> tuple[Tensor, Tensor]:
        """The states and the logits, where `counts` pieces of each source are visible."""
        own, queries, visible = self.tensor([sources, places, counts])
        return self._score(rows, self._memory.read_all(own, max(counts)), image, queries, visible)

    def _score(
        self, rows: Sequence[Row], memory: Memory, image: Memory, places: Tensor, visible: Tensor
    ) -> tuple[Tensor, Tensor]:
        states = self._states(rows, memory, image, places, visible)
        return states, project(self.network.readout(states), self._output_weight)

    def _states(self, rows: Sequence[Row], memory: Memory, image: Memory, places: Tensor, visible: Tensor) -> Tensor:
        return self.network.join(memory, image, self._queries.read("query", places, 1), visible[:, None])[:, 0]

    def _feed(self, rows: Sequence[Row], states: Tensor | None) -> None:
        """Gives the network each row's newest piece, and keeps the query for the piece after it."""
        lengths = [len(row.pieces) for row in rows]
        newest = [row.pieces[-1] if row.pieces else self._start for row in rows]
        self._tower.reserve(self._row_places.count, max(lengths) + 1)
        self._queries.reserve(self._row_places.count, 1)
        self._query([self._rows[row] for row in rows], lengths, newest, states)

    def _query(self, places: list[int], lengths: list[int], pieces: list[int], states: Tensor | None) -> None:
        rows, positions, newest = self.tensor([places, lengths, pieces])
        window = Window(self._tower, rows, positions[:, None], max(lengths) + 1)
        query = self.network.query(newest[:, None], None if states is None else states[:, None], window)
        self._queries.write("query", rows, torch.zeros_like(window.positions), query)

    def _see(self, sources: list[Source]) -> None:
        if not sources or not self._has_pictures:
            return
        places = self.tensor([self._sources[source].place for source in sources])
        if len(sources) == 1 and sources[0].regions is None:
            image = self._no_picture
        else:
            image = self.see(sources) if self._wants_pictures(sources) else {}
        self._images.replace(places, self._source_places.count, image)
        self._shown = [], {}

    def _image(self, places: list[int], sources: Iterable[Source]) -> Memory:
        """Most steps are of the same rows as the last."""
        if not self._has_pictures or not self._wants_pictures(sources):
            return {}
        if places != self._shown[0]:
            self._shown = places, self._images.read(self.tensor(places))
        return self._shown[1]

    def _wants_pictures(self, sources: Iterable[Source]) -> bool:
        return not self._fusion.added_later or any(source.regions is not None for source in sources)

    def _rerank(self, rows: Sequence[Row], plain: Prediction, image: Memory, behind: int) -> Prediction:
        network = self.network
        scores, places = plain.scores.topk(min(network.fusion.candidates, plain.scores.shape[1]))
        lag = self.tensor([row.read - behind - row.written for row in rows])
        writing = network.heads["action"](plain.states, scores[:, :2] - plain.normalizer_given(scores[:, :1]), lag)
        written = self.padded([row.pieces for row in rows])
        change, eagerness = network.fusion.rerank(scores, self.output.to_ids(places), written, writing, image)
        revised = plain.scores.scatter_add_(1, places, change)
        return replace(plain, scores=revised, chosen=None, extras={"writing": writing + eagerness})
