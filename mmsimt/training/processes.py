"""The processes that train together under torchrun. Alone, a process is a team of one."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TypeVar

import torch
from torch import distributed

Value = TypeVar("Value")


class Team:
    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.size = int(os.environ.get("WORLD_SIZE", "1"))
        self.rank = int(os.environ.get("RANK", "0"))
        self.leads = self.rank == 0
        if device.type == "cuda":
            torch.cuda.set_device(device)
        if self.size > 1 and not distributed.is_initialized():
            # The others wait while the leader prepares a corpus or scores a sweep.
            distributed.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=timedelta(hours=12))

    def gather(self, value: Value) -> list[Value]:
        """Every process's value, in order of rank."""
        values = [value] * self.size
        if self.size > 1:
            distributed.all_gather_object(values, value)
        return values

    def total(self, values: torch.Tensor) -> list[float]:
        if self.size > 1:
            distributed.all_reduce(values)
        return values.tolist()

    def wait(self) -> None:
        self.gather(None)

    @contextmanager
    def leader_first(self) -> Iterator[None]:
        """The others run the block once the leader has, and so find its work in the cache."""
        if not self.leads:
            self.wait()
        yield
        if self.leads:
            self.wait()


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Collects SIGINT and SIGTERM, so that the loop can stop between updates. A second Ctrl-C is not deferred."""
    received: list[int] = []

    def note(number: int, _: object) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, note) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
