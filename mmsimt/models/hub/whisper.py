"""Runs Whisper on the audio that has arrived so far."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from mmsimt.models.hub.prompts import Prompt
from mmsimt.models.hub.runners import Context, EncoderDecoder, Wanted
from mmsimt_common.errors import UserError, unknown

ANY_LANGUAGE = "auto"
FRAME = 320  # samples at 16 kHz for each of the encoder's states: 20 ms
# Whisper was trained on audio that is padded to 30 seconds. To transcribe English it needs much less.
LEAST_FRAMES = {512: 500}  # by the model's width: `base` is safe with 10 seconds, and `tiny` is not
OTHERS_FRAMES = 1000
LEAST_PADDING = 200
FRAMES_ROUNDED_TO = 100  # oneDNN plans each new shape
EARLIER_PIECES = 24  # of the text before the audio, that Whisper is told


@dataclass(eq=False)
class Heard:
    """Stands where a context has its source pieces."""

    samples: np.ndarray
    earlier: Sequence[int]  # the text before it
    language: int | None = None  # its tag, once it has been detected

    def __len__(self) -> int:
        return len(self.samples) // FRAME


class Whisper(EncoderDecoder):
    """It transcribes where the two languages are the same, and else translates into English."""

    takes_speech = True

    def __init__(self, model: Any, tokenizer: Any, extractor: Any, source: str, target: str) -> None:
        settings = model.generation_config
        self._languages = {tag[2:-2]: piece for tag, piece in (getattr(settings, "lang_to_id", None) or {}).items()}
        if target not in (source, "en"):
            raise UserError(f"it translates only into English. Add --then with a model for en-{target}")
        if source not in (known := [*(self._languages or ["en"]), ANY_LANGUAGE]):
            raise unknown("language", source, known)
        task = "<|transcribe|>" if source == target else "<|translate|>"
        names = [f"<|{source}|>", task] if self._languages else []
        start = tokenizer.convert_tokens_to_ids(["<|startoftranscript|>", *names, "<|notimestamps|>"])
        super().__init__(model, Prompt([], [], start))
        self._extractor, self._detects = extractor, bool(self._languages) and source == ANY_LANGUAGE
        self._transcribes_english = source == target == "en"
        self._before_earlier = tokenizer.convert_tokens_to_ids("<|startofprev|>")
        config = model.config
        upper_half = range(config.decoder_layers // 2, config.decoder_layers)
        every_head = [(layer, head) for layer in upper_half for head in range(config.decoder_attention_heads)]
        self._heads = getattr(settings, "alignment_heads", None) or every_head
        # All that follows the end of the text among its pieces is a tag or a time.
        settings.suppress_tokens = [
            *(settings.suppress_tokens or ()),
            *range(settings.eos_token_id + 1, config.vocab_size),
        ]
        fused = copy.copy(config)
        fused._attn_implementation = "sdpa"  # only the decoder's attention is looked at
        for layer in model.get_encoder().layers:
            layer.self_attn.config = fused

    @property
    def limits(self) -> tuple[int, int]:
        config = self.model.config
        return config.max_source_positions, config.max_target_positions - EARLIER_PIECES - len(self.prompt.start) - 1

    @property
    def shortens(self) -> bool:
        """Whether it pads to less than 30 seconds. In harder tasks than English, that makes it invent text."""
        return self._transcribes_english and self.model.device.type == "cpu"

    def _source(self, context: Context) -> Sequence[int]:
        if not self.shortens:
            return range(self.limits[0])
        frames = max(LEAST_FRAMES.get(self.model.config.d_model, OTHERS_FRAMES), len(context.source) + LEAST_PADDING)
        return range(min(frames + -frames % FRAMES_ROUNDED_TO, self.limits[0]))

    def _encode(self, contexts: Sequence[Context]) -> list[Tensor]:
        return [self._encode_one(cast(Heard, each.source), len(self._source(each))) for each in contexts]

    def _encode_one(self, heard: Heard, frames: int) -> Tensor:
        """transformers' own encoder takes only 30 seconds."""
        encoder, device = self.model.get_encoder(), self.model.device
        with torch.autocast("cpu", enabled=False):
            spectrum = self._extractor(
                heard.samples, sampling_rate=16_000, max_length=frames * FRAME, return_tensors="pt"
            )
        maps = F.gelu(encoder.conv2(F.gelu(encoder.conv1(spectrum.input_features.to(device)))))
        states = maps.transpose(1, 2) + encoder.embed_positions.weight[:frames]
        for layer in encoder.layers:
            output = layer(states, None)
            states = output[0] if isinstance(output, tuple) else output
        states = encoder.layer_norm(states)
        if self._detects:
            tags, first = list(self._languages.values()), self._tensor([self.prompt.start[:1]])
            logits = self.model(encoder_outputs=(states,), decoder_input_ids=first).logits[0, 0]
            heard.language = tags[int(logits[tags].argmax())]
        return states[0]

    def _start(self, context: Context) -> Sequence[int]:
        heard, start = cast(Heard, context.source), list(self.prompt.start)
        if heard.language is not None:
            start[1] = heard.language
        return [self._before_earlier, *heard.earlier[-EARLIER_PIECES:], *start] if heard.earlier else start

    def _attention(self, contexts: Sequence[Context], layers: Sequence[Tensor], wanted: Wanted) -> Tensor:
        """One layer, from the heads that follow the audio. A look at the padding counts for the newest frame."""
        heads = [layers[layer][wanted.rows, head, wanted.positions] for layer, head in self._heads]
        shares = torch.stack(heads).float().mean(0)
        newest = self._tensor([len(each.source) - 1 for each in contexts])[wanted.rows, None]
        ahead = shares * (torch.arange(shares.shape[1], device=shares.device) >= newest)
        return shares.scatter(1, newest, ahead.amax(1, keepdim=True))[:, None]
