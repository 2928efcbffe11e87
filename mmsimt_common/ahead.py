"""Empties a pipe in a thread while the models work, so that its writer never has to wait."""

import queue
import threading
from collections.abc import Iterable, Iterator


def read_ahead[Item](items: Iterable[Item], most: int) -> Iterator[list[Item]]:
    """Waits for an item, then gives all that are there, up to `most`. A fault is raised after all before it."""
    waiting: queue.Queue[list[Item] | Exception] = queue.Queue(most)

    def read() -> None:
        try:
            for item in items:
                waiting.put([item])
            waiting.put([])
        except Exception as error:
            waiting.put(error)

    threading.Thread(target=read, daemon=True).start()
    gathered: list[Item] = []
    while isinstance(new := waiting.get(), list) and new:
        gathered += new
        if waiting.empty() or len(gathered) == most:
            yield gathered
            gathered = []
    if gathered:
        yield gathered
    if isinstance(new, Exception):
        raise new
