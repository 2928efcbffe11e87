"""T5's passes, written out on its own layers. For one stream, those of transformers spend half their time in Python.

The layers' `forward` is called directly, since even a module's call takes as long as a small product.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from mmsimt.models.hub.runners import Cached, Context, Decoded, EncoderDecoder, Wanted


class T5(EncoderDecoder):
    _biases: tuple[Tensor, Tensor] | None = None

    def _encode(self, contexts: Sequence[Context]) -> list[Tensor]:
        sources, stack = [self._source(each) for each in contexts], self.model.encoder
        pieces, mask = self._padded(sources)
        length = pieces.shape[1]
        states, bias = stack.embed_tokens(pieces), self._position_biases()[0][..., :length, :length] + _hiding(mask)
        for block in stack.block:
            own, feed_forward = block.layer
            normed, attention = _norm(own.layer_norm, states), own.SelfAttention
            states = states + _attend(attention, normed, *_keys_values(attention, normed), bias)[0]
            states = states + feed_forward.DenseReluDense.forward(_norm(feed_forward.layer_norm, states))
        return [own[: len(source)] for source, own in zip(sources, _norm(stack.final_layer_norm, states), strict=True)]

    def _decode(
        self, pieces: Tensor, source: Tensor, mask: Tensor, wanted: Wanted, past: Cached | None = None
    ) -> Decoded:
        stack, config, length = self.model.decoder, self.model.config, (past.seen if past else pieces).shape[1]
        bias, source_bias = self._position_biases()[1][..., length - pieces.shape[1] : length, :length], _hiding(mask)
        bias = bias + _hiding(past.seen) if past else bias
        states, shares = stack.embed_tokens(pieces), []
        layers: list[tuple[Tensor, ...]] = []
        with self._precision():
            for depth, block in enumerate(stack.block):
                own, cross, feed_forward = block.layer
                normed = _norm(own.layer_norm, states)
                keys, values = _keys_values(own.SelfAttention, normed)
                if past:
                    keys, values = (
                        torch.cat(each, dim=2) for each in zip(past.own[depth], (keys, values), strict=True)
                    )
                states = states + _attend(own.SelfAttention, normed, keys, values, bias)[0]
                source_keys, source_values = past.cross[depth] if past else _keys_values(cross.EncDecAttention, source)
                normed = _norm(cross.layer_norm, states)
                seen, share = _attend(cross.EncDecAttention, normed, source_keys, source_values, source_bias)
                states = states + seen
                if depth == len(stack.block) - 1:  # nothing looks at the other places after this
                    states = states[wanted.rows, wanted.positions]
                states = states + feed_forward.DenseReluDense.forward(_norm(feed_forward.layer_norm, states))
                shares.append(share)
                layers.append((keys, values, source_keys, source_values))
            scale = config.d_model**-0.5 if getattr(config, "scale_decoder_outputs", config.tie_word_embeddings) else 1
            wanted.states = _norm(stack.final_layer_norm, states) * scale
            return Decoded(self.model.lm_head.forward(wanted.states), shares, layers)

    def _position_biases(self) -> tuple[Tensor, Tensor]:
        """The encoder's and the decoder's, [1, heads, positions, positions]. The second hides the future."""
        if self._biases is None or self._biases[0].device != self.model.device:
            size, stacks = self.positions + 1, (self.model.encoder, self.model.decoder)
            encoder, decoder = (
                each.block[0].layer[0].SelfAttention.compute_bias(size, size).contiguous() for each in stacks
            )
            self._biases = encoder, decoder + decoder.new_full((size, size), -torch.inf).triu(1)
        return self._biases


def _hiding(mask: Tensor) -> Tensor:
    return torch.where(mask, 0.0, -torch.inf)[:, None, None]


def _norm(layer: Any, states: Tensor) -> Tensor:
    return F.rms_norm(states, states.shape[-1:], layer.weight, layer.variance_epsilon)


def _heads(attention: Any, values: Tensor) -> Tensor:
    return values.unflatten(2, (attention.n_heads, -1)).transpose(1, 2)


def _keys_values(attention: Any, states: Tensor) -> tuple[Tensor, Tensor]:
    return _heads(attention, attention.k.forward(states)), _heads(attention, attention.v.forward(states))


def _attend(attention: Any, states: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
    """Also gives the shares, [batch, heads, queries, keys]."""
    shares = (_heads(attention, attention.q.forward(states)) @ keys.mT + bias).softmax(3)
    return attention.o.forward((shares @ values).transpose(1, 2).flatten(2)), shares
