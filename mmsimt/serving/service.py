"""The server's work, apart from its routes: streams, whole sentences and images."""

import asyncio
import base64
import dataclasses
import io
import secrets
from collections import OrderedDict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from fastapi import HTTPException
from PIL import Image

from mmsimt.decoding.stream import SEGMENT_HINT, Stream, TimedWord
from mmsimt.decoding.translator import Translator
from mmsimt.policies import Policy
from mmsimt.serving.batcher import Batcher
from mmsimt.serving.limits import Full, Limits, UnknownImage
from mmsimt.serving.listening import Listening
from mmsimt.serving.messages import (
    Choices,
    Detection,
    Health,
    Push,
    Region,
    Sentences,
    StreamChoices,
    Translated,
    Translations,
)
from mmsimt.serving.offers import Offer
from mmsimt_common.errors import UserError, unknown
from mmsimt_common.lines import clean
from mmsimt_features.images import open_image
from mmsimt_features.record import DetectorRecord
from mmsimt_features.store import Regions

WORDS_PER_TURN = 16  # tokenising and segmenting block the event loop, so a long message is fed in parts
PREVIEW_PIXELS = 640


class _Image(NamedTuple):
    features: np.ndarray
    detector: DetectorRecord | None


class Service:
    def __init__(self, offers: Sequence[Offer], limits: Limits, recognizer: str | None = None) -> None:
        self.offers, self.limits = {offer.name: offer for offer in offers}, limits
        self.streams: dict[Stream, Batcher] = {}
        self.listening = Listening(recognizer)
        self._batchers = {offer.translator: Batcher(offer.translator.engine()) for offer in offers}
        self._worker = ThreadPoolExecutor(1)  # for POSTs, which must not hold up the streams
        self._jobs = 0
        self._images: OrderedDict[str, _Image] = OrderedDict()  # by last use
        first = offers[0].translator
        if not first.model.card.pretrained:  # whose caches are not shared
            self._batchers[first].warm_up(limits.streams)
        for offer in offers:
            offer.translator.read("Ready. Set.", tokenized=False)  # loads the tokeniser now, not while streams wait
        if recognizer:
            self.listening.recognizer(first)

    def health(self) -> Health:
        models = [offer.info() for offer in self.offers.values()]
        return Health(
            **dict(models[0]),
            streams=len(self.streams) + self.listening.open,
            takes_audio=self.listening.available,
            limits=dataclasses.asdict(self.limits),
            models=models,
        )

    def choose(self, choices: Choices, beam: int = 1) -> tuple[Translator, Policy, np.ndarray | None]:
        """What the client has asked for, with its image's features."""
        translator = self.translator(choices.model)
        return (
            translator,
            self.limits.policy(translator, choices.policy, beam),
            self._regions(translator, choices.image),
        )

    def open_stream(self, options: StreamChoices) -> Stream:
        if len(self.streams) >= self.limits.streams:
            raise Full(f"The server is at its limit of {self.limits.streams} streams. Try again soon.")
        translator, policy, regions = self.choose(options)
        batcher = self._batchers[translator]
        stream = Stream(batcher.engine, policy, regions, options.tokenized, options.segment)
        self.streams[stream] = batcher
        return stream

    def close_stream(self, stream: Stream) -> None:
        stream.close()
        del self.streams[stream]

    async def push(self, stream: Stream, push: Push) -> dict[str, object]:
        source = clean(push.text).split()
        words: list[TimedWord] = []
        ends: list[dict[str, object]] = []
        for start in range(0, max(len(source), 1), WORDS_PER_TURN):
            end = start + WORDS_PER_TURN
            stream.feed(" ".join(source[start:end]), push.final and end >= len(source))
            for hypothesis in stream.hypotheses():
                self.limits.check_sentence(hypothesis.source, SEGMENT_HINT)
            words += await self.streams[stream].translate(stream)
            ends += [sentence._asdict() for sentence in stream.ended]
        answer = {"words": words, "delays": [word.delay for word in words], "read": stream.read, "final": push.final}
        return answer | ({"ends": ends} if ends else {}) | ({"holding": True} if stream.holding else {})

    async def translate(self, request: Sentences) -> Translations:
        limits = self.limits
        translator, policy, regions = self.choose(request, limits.beam)
        images = [regions] * len(request.sentences)

        def work() -> Translations:
            pieces = 0
            for number, sentence in enumerate(request.sentences, 1):
                for reader in translator.read(sentence, request.tokenized, number):
                    limits.check_sentence(reader.source, f"It is number {number}")
                    pieces += len(reader.source.pieces) * getattr(policy, "beam", 1)
                if pieces > limits.request_pieces:
                    raise UserError(f"The subwords, times the beam, are past the limit of {limits.request_pieces:,}")
            results = translator.translate(request.sentences, policy, images, request.tokenized)
            return Translations(translations=[Translated(text=result.text, delays=result.delays) for result in results])

        return await self._in_worker(work)

    async def detect(self, content: bytes, model: str | None) -> Detection:
        record = self.translator(model).model.card.detector
        # Models that share a detector share one copy of it.
        translator = next(each for each in self._batchers if each.model.card.detector == record)

        def work() -> tuple[Regions, str]:
            picture = open_image(io.BytesIO(content))
            return translator.detect(picture), _preview(picture)

        found, preview = await self._in_worker(work)
        name = secrets.token_hex(16)
        self._images[name] = _Image(found.features, record)
        if len(self._images) > self.limits.images:
            self._images.popitem(last=False)
        classes = translator.detector.classes
        regions = [
            Region(
                box=box.tolist(),
                label=classes[found.labels[place]] if classes and found.labels is not None else None,
                score=None if found.scores is None else float(found.scores[place]),
            )
            for place, box in enumerate(found.boxes)
        ]
        return Detection(image=name, regions=regions, preview=preview)

    def translator(self, name: str | None) -> Translator:
        if name is not None and name not in self.offers:
            raise unknown("model", name, self.offers)
        return self.offers[name or next(iter(self.offers))].translator

    def _regions(self, translator: Translator, name: str | None) -> np.ndarray | None:
        if name is None:
            return translator.regions(None)
        if name not in self._images or translator.model.card.detector not in (None, self._images[name].detector):
            raise UnknownImage(
                "The server does not have this image for this model, or no longer has it. Send it again."
            )
        self._images.move_to_end(name)
        return translator.regions(self._images[name].features)

    async def _in_worker[Outcome](self, work: Callable[[], Outcome]) -> Outcome:
        if self._jobs >= self.limits.jobs:
            raise HTTPException(503, f"The server is at its limit of {self.limits.jobs} waiting POSTs. Try again soon.")
        self._jobs += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self._worker, work)
        finally:
            self._jobs -= 1


def _preview(picture: Image.Image) -> str:
    """Browsers cannot show every format that is read here."""
    picture.thumbnail((PREVIEW_PIXELS, PREVIEW_PIXELS))
    picture.save(content := io.BytesIO(), "JPEG", quality=90)
    return f"data:image/jpeg;base64,{base64.b64encode(content.getvalue()).decode()}"
