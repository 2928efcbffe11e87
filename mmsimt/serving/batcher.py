"""Steps all live streams together, in one engine."""

import asyncio
from dataclasses import dataclass, field

from mmsimt.decoding.engine import Engine
from mmsimt.decoding.stream import Stream, TimedWord
from mmsimt.policies.rules import WaitK

STEPS_PER_TURN = 2  # between turns, answers go out and new words join, so a long sentence holds up no other
USUAL_WORDS = 56  # that the caches have room for from the start


@dataclass
class _Waiting:
    answer: asyncio.Future[list[TimedWord]]
    words: list[TimedWord] = field(default_factory=list)


class Batcher:
    """Runs in the event loop, so nothing needs a lock. The busier it is, the larger its batches become."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._waiting: dict[Stream, _Waiting] = {}
        self._turn: asyncio.Handle | None = None

    def warm_up(self, count: int) -> None:
        """Grows the engine's caches to `count` streams now. Under load, each doubling would stall every stream."""
        streams = [Stream(self.engine, WaitK(k=1), None, tokenized=True) for _ in range(count)]
        streams[0].push("a " * USUAL_WORDS)
        for stream in streams:
            stream.feed("a")
        self.engine.advance([each for stream in streams for each in stream.hypotheses()], max_steps=1)
        for stream in streams:
            stream.close()

    async def translate(self, stream: Stream) -> list[TimedWord]:
        """The words that can be made of what the stream has been fed."""
        if not stream.busy:
            await asyncio.sleep(0)  # or a client whose words need no step would keep the loop to itself
            return []
        waiting = self._waiting[stream] = _Waiting(asyncio.get_running_loop().create_future())
        self._schedule()
        try:
            return await waiting.answer
        finally:
            self._waiting.pop(stream, None)

    def _schedule(self) -> None:
        if self._turn is None and self._waiting:
            self._turn = asyncio.get_running_loop().call_soon(self._take_turn)

    def _take_turn(self) -> None:
        self._turn = None
        self._waiting = {stream: waiting for stream, waiting in self._waiting.items() if not waiting.answer.done()}
        try:
            self.engine.advance([each for stream in self._waiting for each in stream.hypotheses(1)], STEPS_PER_TURN)
            for stream, waiting in list(self._waiting.items()):
                waiting.words += stream.collect()
                if not stream.busy:
                    self._waiting.pop(stream).answer.set_result(waiting.words)
        except Exception as error:  # such as a device out of memory: these streams must not wait for ever
            while self._waiting:
                self._waiting.popitem()[1].answer.set_exception(error)
        self._schedule()
