"""Runs transformers' models on source prefixes, for rows that differ in what they have read and written."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence
from transformers import DynamicCache, EncoderDecoderCache
from transformers.modeling_outputs import BaseModelOutput

from mmsimt.models.hub.linear import speed_up_linear_layers
from mmsimt.models.hub.prompts import Prompt
from mmsimt.models.layers import prefix_mask
from mmsimt_common.devices import fast_half

DEFAULT_POSITIONS = 512


class Context(NamedTuple):
    source: tuple[int, ...]  # the pieces that have been read, without the end
    closed: bool
    target: tuple[int, ...]


Encoded = dict[tuple[tuple[int, ...], bool], Tensor]  # the encoder's states, by a context's source and `closed`


class Past(NamedTuple):
    """One row of a pass's caches."""

    layers: list[tuple[Tensor, ...]]  # keys and values [batch, heads, positions, width]; then those of the source
    row: int
    start: int  # of its own positions among the batch's
    stop: int


class Outputs(NamedTuple):
    """For each position that was asked for."""

    logits: Tensor
    states: Tensor
    attention: Tensor  # [positions, layers, source pieces], as the mean of the heads; zero past the source
    pasts: list[Past]  # for each row

    def at(self, places: Tensor) -> "Outputs":
        return Outputs(self.logits[places], self.states[places], self.attention[places], [])


@dataclass
class Wanted:
    """The places whose logits are asked for. The pass fills in their states."""

    rows: Tensor
    positions: Tensor
    states: Tensor | None = None


class Cached(NamedTuple):
    """For each layer, the keys and values of the target so far and of the source."""

    own: list[tuple[Tensor, ...]]
    seen: Tensor  # the mask of the target's, and of the new piece
    cross: list[tuple[Tensor, ...]]


class Decoded(NamedTuple):
    logits: Tensor  # of the wanted places
    attention: Sequence[Tensor]  # for each layer, [batch, heads, positions, keys]
    layers: list[tuple[Tensor, ...]]  # as a `Past` has them


_wanted: ContextVar[Wanted | None] = ContextVar("wanted", default=None)  # the server has two threads on one model


class Runner(ABC):
    takes_speech = False

    def __init__(self, model: Any, prompt: Prompt) -> None:
        self.model, self.prompt = model.requires_grad_(False), prompt
        self.bfloat16 = False
        config = model.config.get_text_config()
        self.positions = getattr(config, "max_position_embeddings", None) or DEFAULT_POSITIONS
        # transformers 5 renames it.
        self._cache_keyword = "cache" if "cache" in inspect.signature(model.forward).parameters else "past_key_values"
        # Each family scales its logits in its own way, so the model makes them, from the wanted positions alone.
        model.get_output_embeddings().register_forward_pre_hook(_keep_wanted)
        speed_up_linear_layers(model)

    def __deepcopy__(self, _: object) -> "Runner":
        return self  # its weights never change

    @property
    @abstractmethod
    def limits(self) -> tuple[int, int]:
        """The most source pieces and target pieces that its positions have room for."""

    @abstractmethod
    def run(self, contexts: Sequence[Context], firsts: Sequence[int], encoded: Encoded) -> Outputs:
        """What follows each prefix of each target, from the one of `first` pieces to the whole.

        It uses what `encoded` holds, and adds to it.
        """

    @abstractmethod
    def step(self, contexts: Sequence[Context], pasts: Sequence[Past]) -> Outputs:
        """What follows each target, given the past of all but its last piece. All have the same `step_group`."""

    def step_group(self, context: Context) -> int:
        return 0

    def _wanted(self, rows: list[int], positions: list[int]) -> Wanted:
        return Wanted(*self._tensor([rows, positions]))

    def _call(self, wanted: Wanted, cache: Any, **inputs: Any) -> Any:
        """The model adds to `cache` in place."""
        inputs[self._cache_keyword] = cache
        token = _wanted.set(wanted)
        try:
            with self._precision():
                return self.model(**inputs, use_cache=True, output_attentions=True)
        finally:
            _wanted.reset(token)

    def _precision(self) -> AbstractContextManager[Any]:
        device = self.model.device
        return torch.autocast(device.type, torch.bfloat16) if self.bfloat16 and fast_half(device) else nullcontext()

    def _outputs(
        self, decoded: Decoded, wanted: Wanted, attention: Tensor, lengths: Tensor, spans: list[tuple[int, int]]
    ) -> Outputs:
        """`attention` begins with the source, and `lengths` are each row's."""
        assert wanted.states is not None
        own = attention[..., : int(lengths.max())].float()
        own = own * prefix_mask(lengths[wanted.rows], own.shape[2])[:, None]
        pasts = [Past(decoded.layers, row, *span) for row, span in enumerate(spans)]
        return Outputs(decoded.logits, wanted.states.float(), own, pasts)

    def _padded(self, rows: Sequence[Sequence[int]]) -> tuple[Tensor, Tensor]:
        """The ids and their mask. The filler is not the model's padding, from which M2M-100 would count positions."""
        longest = max(map(len, rows))
        ids = self._tensor([[*row, *[row[-1]] * (longest - len(row))] for row in rows])
        return ids, prefix_mask(self._tensor([*map(len, rows)]), longest)

    def _tensor(self, integers: Sequence[Any]) -> Tensor:
        return torch.tensor(integers, device=self.model.device)


class EncoderDecoder(Runner):
    """Its encoder looks both ways, so each read changes every state, and the decoder runs over the target again."""

    @property
    def limits(self) -> tuple[int, int]:
        prompt = self.prompt
        return self.positions - len(prompt.before) - len(prompt.closing), self.positions - len(prompt.start)

    def step_group(self, context: Context) -> int:
        relative = hasattr(self.model.config, "relative_attention_num_buckets")
        return 0 if relative else len(context.target)  # the others take a position from the cache's length

    def run(self, contexts: Sequence[Context], firsts: Sequence[int], encoded: Encoded) -> Outputs:
        if new := {context[:2]: context for context in contexts if context[:2] not in encoded}:
            with self._precision():
                encoded |= zip(new, self._encode(list(new.values())), strict=True)
        states = pad_sequence([encoded[context[:2]] for context in contexts], batch_first=True)
        targets = [(*self._start(each), *each.target) for each in contexts]
        wanted = self._wanted(*_wanted_positions(contexts, firsts, [*map(len, targets)]))
        decoded = self._decode(self._padded(targets)[0], states, self._source_mask(contexts), wanted)
        return self._finish(contexts, decoded, wanted, [(0, len(target)) for target in targets])

    def step(self, contexts: Sequence[Context], pasts: Sequence[Past]) -> Outputs:
        mask, wanted = self._source_mask(contexts), self._wanted([*range(len(pasts))], [0] * len(pasts))
        own, seen = _align_right(pasts)
        cross = _gather([past._replace(start=0, stop=mask.shape[1]) for past in pasts], slice(2, 4), mask.shape[1])
        # Only the shape of the encoder's states is looked at, since the cache has the rest.
        states = cross[0][0].new_zeros(()).expand(*mask.shape, self.model.config.d_model)
        pieces = self._tensor([each.target[-1:] for each in contexts])
        decoded = self._decode(pieces, states, mask, wanted, Cached(own, seen, cross))
        return self._finish(contexts, decoded, wanted, _spans(pasts))

    def _decode(
        self, pieces: Tensor, source: Tensor, mask: Tensor, wanted: Wanted, past: Cached | None = None
    ) -> Decoded:
        cache = EncoderDecoderCache(
            *(DynamicCache(each) for each in ((past.own, past.cross) if past else (None, None)))
        )
        output = self._call(
            wanted,
            cache,
            encoder_outputs=BaseModelOutput(last_hidden_state=source),
            attention_mask=mask,
            decoder_input_ids=pieces,
            decoder_attention_mask=past.seen if past else None,
        )
        both = zip(_layers(cache.self_attention_cache), _layers(cache.cross_attention_cache), strict=True)
        return Decoded(output.logits[:, 0], output.cross_attentions, [own + cross for own, cross in both])

    def _source(self, context: Context) -> Sequence[int]:
        prompt = self.prompt
        return *prompt.before, *context.source, *(prompt.closing if context.closed or prompt.closes_prefixes else ())

    def _source_mask(self, contexts: Sequence[Context]) -> Tensor:
        lengths = [len(self._source(each)) for each in contexts]
        return prefix_mask(self._tensor(lengths), max(lengths))

    def _encode(self, contexts: Sequence[Context]) -> list[Tensor]:
        sources = [self._source(each) for each in contexts]
        ids, mask = self._padded(sources)
        states = self.model.get_encoder()(input_ids=ids, attention_mask=mask).last_hidden_state
        return [own[: len(source)] for source, own in zip(sources, states, strict=True)]

    def _start(self, context: Context) -> Sequence[int]:
        return self.prompt.start

    def _attention(self, contexts: Sequence[Context], layers: Sequence[Tensor], wanted: Wanted) -> Tensor:
        return _mean_of_heads(layers, wanted)[..., len(self.prompt.before) :]

    def _finish(
        self, contexts: Sequence[Context], decoded: Decoded, wanted: Wanted, spans: list[tuple[int, int]]
    ) -> Outputs:
        attention = self._attention(contexts, decoded.attention, wanted)
        return self._outputs(decoded, wanted, attention, self._tensor([len(each.source) for each in contexts]), spans)


class ChatModel(Runner):
    """The instruction is run once. The end of the turn follows the source, so all after it runs again at each read."""

    _instruction: list[tuple[Tensor, ...]] | None = None

    @property
    def limits(self) -> tuple[int, int]:
        room = self.positions - len(self.prompt.before) - len(self.prompt.start)
        return room // 3, room - room // 3

    def run(self, contexts: Sequence[Context], firsts: Sequence[int], encoded: Encoded) -> Outputs:
        before, rows = len(self.prompt.before), [(*each.source, *self.prompt.start, *each.target) for each in contexts]
        if self._instruction is None or self._instruction[0][0].device != self.model.device:
            with torch.autocast(self.model.device.type, enabled=False), torch.inference_mode(False), torch.no_grad():
                instruction = self._tensor([self.prompt.before])
                self._instruction = self._decode(self._wanted([0], [0]), None, input_ids=instruction).layers
        shared = [tuple(each.expand(len(rows), -1, -1, -1) for each in own) for own in self._instruction]
        wanted = self._wanted(*_wanted_positions(contexts, firsts, [*map(len, rows)]))
        decoded = self._decode(wanted, shared, input_ids=self._padded(rows)[0])
        return self._finish(contexts, decoded, wanted, [(0, before + len(row)) for row in rows])

    def step(self, contexts: Sequence[Context], pasts: Sequence[Past]) -> Outputs:
        (own, seen), wanted = _align_right(pasts), self._wanted([*range(len(pasts))], [0] * len(pasts))
        decoded = self._decode(
            wanted,
            own,
            input_ids=self._tensor([each.target[-1:] for each in contexts]),
            attention_mask=seen,
            position_ids=self._tensor([[past.stop - past.start] for past in pasts]),
        )
        return self._finish(contexts, decoded, wanted, _spans(pasts))

    def _decode(self, wanted: Wanted, past: list[tuple[Tensor, ...]] | None, **inputs: Tensor) -> Decoded:
        cache = DynamicCache(past)
        output = self._call(wanted, cache, **inputs)
        return Decoded(output.logits[:, 0], output.attentions, _layers(cache))

    def _finish(
        self, contexts: Sequence[Context], decoded: Decoded, wanted: Wanted, spans: list[tuple[int, int]]
    ) -> Outputs:
        lengths, starts = self._tensor([[len(each.source) for each in contexts], [start for start, _ in spans]])
        every = _mean_of_heads(decoded.attention, wanted)
        places = (
            starts[wanted.rows, None] + len(self.prompt.before) + torch.arange(int(lengths.max()), device=every.device)
        )
        attention = every.gather(2, places.clamp(max=every.shape[2] - 1)[:, None].expand(-1, every.shape[1], -1))
        return self._outputs(decoded, wanted, attention, lengths, spans)


def _keep_wanted(_: nn.Module, inputs: tuple[Tensor]) -> Tensor | None:
    if (wanted := _wanted.get()) is None:
        return None
    wanted.states = inputs[0][wanted.rows, wanted.positions]
    return wanted.states[:, None]


def _wanted_positions(
    contexts: Sequence[Context], firsts: Sequence[int], lengths: list[int]
) -> tuple[list[int], list[int]]:
    rows: list[int] = []
    positions: list[int] = []
    for row, (context, first, length) in enumerate(zip(contexts, firsts, lengths, strict=True)):
        count = len(context.target) - first + 1
        rows += [row] * count
        positions += range(length - count, length)
    return rows, positions


def _mean_of_heads(layers: Sequence[Tensor], wanted: Wanted) -> Tensor:
    return torch.stack([each[wanted.rows, :, wanted.positions] for each in layers], dim=1).mean(2)


def _layers(cache: DynamicCache) -> list[tuple[Tensor, ...]]:
    return [(layer.keys, layer.values) for layer in cache.layers]


def _spans(pasts: Sequence[Past]) -> list[tuple[int, int]]:
    """Of each row in the cache after a step."""
    longest = max(past.stop - past.start for past in pasts)
    return [(longest - (past.stop - past.start), longest + 1) for past in pasts]


def _align_right(pasts: Sequence[Past]) -> tuple[list[tuple[Tensor, ...]], Tensor]:
    """Their own keys and values in one batch, with the mask of those and of the new piece."""
    spans = _spans(pasts)
    longest, device = spans[0][1] - 1, pasts[0].layers[0][0].device
    padding = torch.tensor([start for start, _ in spans], device=device)
    return _gather(pasts, slice(0, 2), longest), ~prefix_mask(padding, longest + 1)


def _gather(pasts: Sequence[Past], part: slice, length: int) -> list[tuple[Tensor, ...]]:
    """For each layer, the `length` positions up to each row's `stop`. What lies outside a row is for a mask to hide."""
    runs: list[list[Past]] = []  # of neighbours that can be taken together
    for past in pasts:
        if runs and runs[-1][0].layers is past.layers and runs[-1][0].stop == past.stop:
            runs[-1].append(past)
        else:
            runs.append([past])

    def take(tensor: Tensor, run: list[Past]) -> Tensor:
        rows, stop = [past.row for past in run], run[0].stop
        own = tensor[:, :, max(0, stop - length) : stop]
        own = own[rows[0] : rows[-1] + 1] if rows == [*range(rows[0], rows[-1] + 1)] else own[rows]
        return (
            own if own.shape[2] == length else F.pad(own, (0, 0, max(0, length - stop), max(0, stop - tensor.shape[2])))
        )

    layers = []
    for depth in range(len(pasts[0].layers)):
        taken = [[take(tensor, run) for tensor in run[0].layers[depth][part]] for run in runs]
        layers.append(tuple(taken[0]) if len(runs) == 1 else tuple(map(torch.cat, zip(*taken, strict=True))))
    return layers
