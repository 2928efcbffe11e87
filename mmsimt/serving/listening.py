"""The server's streams of audio. All share one recogniser for each language, and take turns in one thread."""

import asyncio
import importlib.util
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

import numpy as np

from mmsimt.decoding.translator import Translator
from mmsimt.policies import Policy
from mmsimt.stages.base import joined
from mmsimt_common.errors import UserError, missing_extra

if TYPE_CHECKING:
    from mmsimt.stages.cascade import Cascade
    from mmsimt.stages.recognizer import Recognizer


class Listening:
    def __init__(self, recognizer: str | None) -> None:
        self.available = importlib.util.find_spec("silero_vad") is not None
        self.open = 0  # streams
        self._name = recognizer
        self._recognizers: dict[str, Recognizer] = {}
        self._worker = ThreadPoolExecutor(1)

    def recognizer(self, translator: Translator) -> "Recognizer":
        """Loaded, and downloaded if need be, when it is first asked for."""
        if not self.available:
            raise missing_extra("Audio", "speech")
        from mmsimt.stages.recognizer import DEFAULT_RECOGNIZER, Recognizer

        if (language := translator.model.direction.source) not in self._recognizers:
            name, device = self._name or DEFAULT_RECOGNIZER, str(translator.model.network.device)
            self._recognizers[language] = Recognizer.load(name, device, f"{language}-{language}")
        return self._recognizers[language]

    async def start(self, translator: Translator, translates: bool, policy: Policy | None, regions: Any) -> "Cascade":
        def work() -> "Cascade":
            from mmsimt.stages.cascade import Cascade

            return Cascade(self.recognizer(translator), translator if translates else None, policy, image=regions)

        return await self._in_worker(work)

    async def hear(self, cascade: "Cascade", content: bytes, final: bool) -> dict[str, object]:
        if len(content) % 2:
            raise UserError("Audio must be 16-bit samples, and this message has an odd number of bytes")
        stretches = await self._in_worker(lambda: cascade.push(np.frombuffer(content, "<i2") / 2**15, final))
        whole, ends = joined(stretches), []
        for count, stretch in enumerate(stretches, 1):
            if stretch.ends_sentence:
                before = joined(stretches[:count])
                ends.append({"heard": len(before.heard), "words": len(before.words)})
        return {
            "words": whole.words,
            "delays": [word.delay for word in whole.words],
            "read": cascade.clock.received,
            "final": final,
            "heard": whole.heard,
            "ends": ends,
        }

    async def _in_worker[Outcome](self, work: Callable[[], Outcome]) -> Outcome:
        return await asyncio.get_running_loop().run_in_executor(self._worker, work)
