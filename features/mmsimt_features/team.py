"""The processes that torchrun started for one extraction."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta


@dataclass(frozen=True)
class Team:
    rank: int = 0
    size: int = 1

    def gather(self, lines: list[str]) -> list[str]:
        """Waits for every process, and returns the lines of them all."""
        if self.size == 1:
            return lines
        import torch.distributed

        gathered: list[list[str]] = [[] for _ in range(self.size)]
        torch.distributed.all_gather_object(gathered, lines)
        return [line for part in gathered for line in part]

    def wait(self) -> None:
        self.gather([])


ALONE = Team()


@contextmanager
def torchrun_team() -> Iterator[Team]:
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield ALONE
        return
    import torch.distributed

    # After a resume, one process may have hours of work left and the others none.
    torch.distributed.init_process_group("gloo", timeout=timedelta(days=7))
    try:
        yield Team(torch.distributed.get_rank(), torch.distributed.get_world_size())
    finally:
        torch.distributed.destroy_process_group()
