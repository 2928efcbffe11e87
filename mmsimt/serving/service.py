"""The server's work, apart from its routes: streams, whole sentences and images."""

import asyncio
import dataclasses
import io
import secrets
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
from fastapi import HTTPException

from mmsimt.decoding.stream import SEGMENT_HINT, Stream, TimedWord
from mmsimt.decoding.translator import Translator
from mmsimt.serving.batcher import Batcher
from mmsimt.serving.limits import Limits
from mmsimt.serving.messages import Detection, Health, Push, Region, Sentences, StreamChoices, Translated, Translations
from mmsimt_common.errors import UserError
from mmsimt_common.lines import clean

WORDS_PER_TURN = 16  # tokenising and segmenting block the event loop, so a long message is fed in parts

Outcome = TypeVar("Outcome")


class Service:
    def __init__(self, translator: Translator, limits: Limits) -> None:
        self.translator, self.limits = translator, limits
        self.streams: set[Stream] = set()
        self._batcher = Batcher(translator.engine())
        self._worker = ThreadPoolExecutor(1)  # for POSTs, which must not hold up the streams
        self._jobs = 0
        self._images: OrderedDict[str, np.ndarray] = OrderedDict()  # features, by last use
        if not translator.model.card.pretrained:  # whose caches are not shared
            self._batcher.warm_up(limits.streams)
        translator.read("Ready. Set.", tokenized=False)  # loads the tokeniser now, not while streams wait

    def health(self) -> Health:
        model = self.translator.model
        return Health(
            streams=len(self.streams),
            source=model.direction.source,
            target=model.direction.target,
            policy=model.direction.policy,
            heads=list(model.network.heads.names),
            takes_image=model.card.detector is not None,
            limits=dataclasses.asdict(self.limits),
        )

    def open_stream(self, options: StreamChoices) -> Stream:
        policy = self.limits.policy(self.translator, options.policy, beam=1)
        stream = Stream(self._batcher.engine, policy, self._regions(options.image), options.tokenized, options.segment)
        self.streams.add(stream)
        return stream

    def close_stream(self, stream: Stream) -> None:
        stream.close()
        self.streams.remove(stream)

    async def push(self, stream: Stream, push: Push) -> dict[str, object]:
        source = clean(push.text).split()
        words: list[TimedWord] = []
        for start in range(0, max(len(source), 1), WORDS_PER_TURN):
            end = start + WORDS_PER_TURN
            stream.feed(" ".join(source[start:end]), push.final and end >= len(source))
            for hypothesis in stream.hypotheses():
                self.limits.check_sentence(hypothesis.source, SEGMENT_HINT)
            words += await self._batcher.translate(stream)
        return {"words": words, "delays": [word.delay for word in words], "read": stream.read, "final": push.final}

    async def translate(self, request: Sentences) -> Translations:
        translator, limits = self.translator, self.limits
        policy = limits.policy(translator, request.policy, limits.beam)
        images = [self._regions(request.image)] * len(request.sentences)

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

    async def detect(self, content: bytes) -> Detection:
        found = await self._in_worker(lambda: self.translator.detect(io.BytesIO(content)))
        name = secrets.token_hex(16)
        self._images[name] = found.features
        if len(self._images) > self.limits.images:
            self._images.popitem(last=False)
        classes = self.translator.detector.classes
        regions = [
            Region(
                box=box.tolist(),
                label=classes[found.labels[place]] if classes and found.labels is not None else None,
                score=None if found.scores is None else float(found.scores[place]),
            )
            for place, box in enumerate(found.boxes)
        ]
        return Detection(image=name, regions=regions)

    def _regions(self, name: str | None) -> np.ndarray | None:
        if name is None:
            return self.translator.regions(None)
        if name not in self._images:
            raise UserError("The server does not have this image, or no longer has it. Send it again.")
        self._images.move_to_end(name)
        return self._images[name]

    async def _in_worker(self, work: Callable[[], Outcome]) -> Outcome:
        if self._jobs >= self.limits.jobs:
            raise HTTPException(503, f"The server is at its limit of {self.limits.jobs} waiting POSTs. Try again soon.")
        self._jobs += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self._worker, work)
        finally:
            self._jobs -= 1
