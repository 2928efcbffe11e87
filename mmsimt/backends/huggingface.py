"""Runs a pretrained translator of transformers', which was not made for source that arrives bit by bit."""

import bisect
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, cast

import torch
from torch import Tensor
from torch.nn import functional as F

from mmsimt.backends.base import Backend, Row, Source
from mmsimt.backends.prediction import Prediction, best_places
from mmsimt.backends.signals import Leaders, changes, signals
from mmsimt.models.hub.runners import Context, Encoded, Outputs, Past
from mmsimt.models.hub.tokenizers import HubTarget
from mmsimt.models.model import Model

KEPT_PREFIXES = 4  # for each row that shares its source
TOKENS_AT_ONCE = {"cpu": 1500, "cuda": 30_000}


class _Known(NamedTuple):
    context: Context
    logits: Tensor
    state: Tensor
    attention: Tensor
    past: Past
    following: "_Known | None" = None  # after a guess at the next piece


class HuggingFaceBackend(Backend):
    """A word's end is a piece of its own here (see `HubTarget`), and costs no pass of the model."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.tokenizer = tokenizer = cast(HubTarget, model.vocabularies.target)
        self.runner = tokenizer.runner
        settings = self.runner.model.generation_config
        ends = settings.eos_token_id
        self._ends = self.tensor(ends if isinstance(ends, list) else [ends])
        banned = [each[0] for each in settings.bad_words_ids or () if len(each) == 1] + (settings.suppress_tokens or [])
        self._banned = self.tensor(banned)
        # The pieces that end the word before them, and what is barred at the start, inside a word and after one.
        self._ending = F.pad(torch.from_numpy(tokenizer.begins_word).to(self.device).float(), (0, 3))
        self._ending[tokenizer.end] = 1
        self._bars = torch.stack([torch.ones_like(self._ending), 1 - self._ending, self._ending]).log()
        self._known: dict[Row, list[_Known]] = {}
        self._questions: set[tuple[int, bool]] = set()  # a policy may also ask about an earlier or a closed source
        self._encoded: Encoded = {}  # for the other policies of a sweep, which read the same prefixes a little later
        self._compared: set[Row] = set()  # whose head looks at their prediction before the newest word
        self._sharing = 0  # rows that are not the first on their source

    def open(self, rows: Sequence[Row]) -> None:
        self._known |= {row: [] for row in rows}
        self._sharing = len(self._known) - len({row.source for row in self._known})

    def extend(self, sources: Sequence[Source]) -> None:
        """A prefix is encoded when it is read."""

    def predict(self, rows: Sequence[Row], behind: int = 0, closed: bool = False) -> Prediction:
        reads = [max(row.read - behind, 1) for row in rows]
        self._questions.add((behind, closed))
        # A step's time goes into reading the weights, so what the head will ask for is computed along with it.
        compared = [row for row in rows if row in self._compared and not behind and not closed]
        prediction = self._predict(rows, reads, closed, compared)
        # A picture can only tell what has not been read, so it has no say once the source is whole.
        pictured = [
            place
            for place, row in enumerate(rows)
            if row.source.regions is not None and not closed and (behind or not row.has_read_all)
        ]
        network = self.model.network
        if not pictured or not network.fusion.candidates or "action" not in network.heads:
            return prediction
        prediction.extras["writing"] = self._ask_head(rows, reads, prediction)
        return self._rerank(rows, pictured, prediction)

    def writing(self, rows: Sequence[Row], prediction: Prediction) -> Tensor:
        return self._ask_head(rows, [row.read for row in rows], prediction)

    def commit(self, rows: Sequence[Row], states: Tensor) -> None:
        """The piece is run with the next prediction, which may follow a read."""

    def reorder(self, rows: Sequence[Row], origins: Sequence[Row]) -> None:
        self._known |= {row: list(self._known[origin]) for row, origin in zip(rows, origins, strict=True)}

    def close(self, rows: Sequence[Row]) -> None:
        for row in rows:
            del self._known[row]
            self._compared.discard(row)
        if not self._known:
            self._encoded.clear()

    def context(self, source: Source, read: int, written: Sequence[int], closed: bool = False) -> Context:
        """In the model's own ids."""
        pieces = source.pieces[: source.unit_ends[read - 1]]
        complete = pieces[-1] == source.end
        target = tuple(piece for piece in written if piece != self.tokenizer.word_end)
        return Context(tuple(pieces[:-1] if complete else pieces), closed or complete, target)

    def prediction(self, outputs: Outputs, last: Tensor, may_end: Tensor) -> Prediction:
        """`last` is each row's newest piece, or -1.

        Within a word, all that would end it counts for the word's end. After that, the model chooses among just these.
        """
        tokenizer, logits = self.tokenizer, F.pad(outputs.logits.float(), (0, 3), value=-torch.inf)
        logits[:, tokenizer.end] = logits[:, self._ends].logsumexp(1)
        logits.index_fill_(1, self._ends, -torch.inf).index_fill_(1, self._banned, -torch.inf)
        between = last == tokenizer.word_end
        inside = (last >= 0) & ~between
        with torch.autocast(self.device.type, enabled=False):
            word_end = (logits.softmax(1) @ self._ending).clamp(min=1e-30).log()
        log_probs = logits.log_softmax(1)
        greedy, ending = best_places(log_probs), log_probs[:, tokenizer.end] - word_end
        scores = self._bars[inside + 2 * between].add_(log_probs).sub_((word_end * between)[:, None])
        scores[:, tokenizer.word_end] = word_end.masked_fill(~inside, -torch.inf)
        prediction = self.output.prediction(outputs.states, scores, may_end)
        # Greedy search goes by the best single piece, not by the sum of all that would end the word.
        within_word = torch.where(self._ending[greedy] > 0, tokenizer.word_end, greedy)
        prediction.chosen, prediction.normalized = torch.where(inside, within_word, best_places(scores)), True
        prediction.extras |= {"attention": outputs.attention, "ending": ending}
        return prediction

    def observe(
        self, prediction: Prediction, sources: Sequence[Source], reads: Sequence[int], written: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The newest source piece of each row, and its signals."""
        width = prediction.extras["attention"].shape[2]
        ages: dict[tuple[Source, int], list[int]] = {}
        for source, read in dict.fromkeys(zip(sources, reads, strict=True)):
            ages[source, read] = [read - 1 - bisect.bisect(source.unit_ends, place) for place in range(width)]
        own = self.tensor([ages[key] for key in zip(sources, reads, strict=True)])
        newest = [source.pieces[source.unit_ends[read - 1] - 1] for source, read in zip(sources, reads, strict=True)]
        return self.tensor(newest), signals(prediction, own, self.tensor(reads), written, self.tokenizer.word_end)

    def in_batches(self, contexts: Sequence[Context]) -> list[list[int]]:
        """Their places, with those of a like length together, since most of the work is in the padded length."""
        sizes = [len(each.source) + len(each.target) + len(self.runner.prompt.start) for each in contexts]
        batches: list[list[int]] = []
        for place in sorted(range(len(contexts)), key=lambda place: -sizes[place]):
            if not batches or sizes[batches[-1][0]] * len(batches[-1]) >= TOKENS_AT_ONCE.get(self.device.type, 1500):
                batches.append([])
            batches[-1].append(place)
        return batches

    def _predict(self, rows: Sequence[Row], reads: list[int], closed: bool, compared: Sequence[Row] = ()) -> Prediction:
        contexts = [self.context(row.source, read, row.pieces, closed) for row, read in zip(rows, reads, strict=True)]
        earlier = [self.context(row.source, _read_before(row, row.read), row.pieces) for row in compared]
        known = self._compute([*compared, *rows], earlier + contexts)[len(compared) :]
        longest = max(each.attention.shape[1] for each in known)
        outputs = Outputs(
            torch.stack([each.logits for each in known]),
            torch.stack([each.state for each in known]),
            torch.stack([F.pad(each.attention, (0, longest - each.attention.shape[1])) for each in known]),
            [],
        )
        last = [row.pieces[-1] if row.pieces else -1 for row in rows]
        return self.prediction(outputs, *self.tensor([last, [each.closed for each in contexts]]))

    def _ask_head(self, rows: Sequence[Row], reads: list[int], prediction: Prediction) -> Tensor:
        network, written = self.model.network, self.tensor([row.written for row in rows])
        newest, seen = self.observe(prediction, [row.source for row in rows], reads, written)
        if network.heads["action"].options.compares:
            self._questions.add((1, False))
            self._compared.update(rows)
            earlier = self._predict(rows, [*map(_read_before, rows, reads)], False)
            seen = torch.cat([seen, changes(Leaders.of(prediction), Leaders.of(earlier), self.tensor(reads) > 1)], 1)
        return network.heads["action"](prediction.states, network.embed_source(newest), seen)

    def _rerank(self, rows: Sequence[Row], pictured: list[int], plain: Prediction) -> Prediction:
        """`pictured` are places among the rows. The model's own choice stands unless the best candidate changes."""
        fusion, own = self.model.network.fusion, self.tensor(pictured)
        scores, pieces = (each[own] for each in plain.top(fusion.candidates))
        written = self.padded([rows[place].pieces for place in pictured])
        image = self.see([rows[place].source for place in pictured])
        change, eagerness = fusion.rerank(scores, pieces, written, plain.extras["writing"][own], image)
        plain.scores[own[:, None], pieces] += change
        plain.extras["writing"][own] += eagerness
        winner = (scores + change).argmax(1, keepdim=True)
        chosen = torch.where(winner[:, 0] == 0, plain.places[own], pieces.gather(1, winner)[:, 0])
        return replace(plain, chosen=plain.places.index_copy(0, own, chosen))

    def _compute(self, rows: Sequence[Row], contexts: list[Context]) -> list[_Known]:
        """A row that has only written goes on from its cache. One that has read starts afresh.

        That pass also takes the piece that was best before the read, which spares a step if it is then written.
        """
        found: dict[Context, _Known] = {}
        pasts: dict[Context, Past] = {}
        before_read: dict[Context, _Known] = {}
        for row, context in zip(rows, contexts, strict=True):
            for known in self._known[row]:
                if known.context == context:
                    found[context] = known
                elif known.following and known.following.context == context:
                    found[context] = known.following
                elif context.target and known.context == context._replace(target=context.target[:-1]):
                    pasts[context] = known.past
                elif known.context.target == context.target:
                    before_read[context] = known
        stepping: dict[int, list[Context]] = {}
        for context in sorted(pasts.keys() - found.keys(), key=lambda each: (id(pasts[each].layers), pasts[each].row)):
            stepping.setdefault(self.runner.step_group(context), []).append(context)
        for group in stepping.values():
            found |= _split(group, group, self.runner.step(group, [pasts[context] for context in group]))
        fresh = [context for context in dict.fromkeys(contexts) if context not in found]
        for batch in self.in_batches(fresh):
            group = [fresh[place] for place in batch]
            guessed = [self._with_guess(context, before_read.get(context)) for context in group]
            outputs = self.runner.run(guessed, [len(context.target) for context in group], self._encoded)
            found |= _split(group, guessed, outputs)
        while len(self._encoded) > KEPT_PREFIXES * self._sharing:
            del self._encoded[next(iter(self._encoded))]
        for row, context in zip(rows, contexts, strict=True):
            others = [each for each in self._known[row] if each.context[:2] != context[:2]]
            recent = [each for each in others if len(each.context.target) + 1 >= len(context.target)]
            # Each keeps its whole batch's caches alive, so no more are kept than can be asked for.
            self._known[row] = [*recent, found[context]][-len(self._questions) :]
        return [found[context] for context in contexts]

    def _with_guess(self, context: Context, earlier: _Known | None) -> Context:
        """Not on a GPU, which the host would have to wait for."""
        if earlier is None or not earlier.logits.is_cpu or len(context.target) >= self.runner.limits[1]:
            return context
        return context._replace(target=(*context.target, int(best_places(earlier.logits[None].float()))))


def _read_before(row: Row, read: int) -> int:
    """Once it has read all, a row has nothing to decide, and so nothing to compare."""
    return read if row.has_read_all else max(read - 1, 1)


def _split(contexts: list[Context], guessed: list[Context], outputs: Outputs) -> dict[Context, _Known]:
    """`outputs` have a second position for each context that has a guess."""
    found, positions = {}, zip(outputs.logits, outputs.states, outputs.attention, strict=True)
    for context, longer, past in zip(contexts, guessed, outputs.pasts, strict=True):
        own = next(positions)
        if longer is context:
            found[context] = _Known(context, *own, past)
        else:
            following = _Known(longer, *next(positions), past)
            found[context] = _Known(context, *own, past._replace(stop=past.stop - 1), following)
    return found
