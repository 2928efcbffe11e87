"""The processes that torchrun started. Alone, a process is a team of one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Team:
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def gather[Item](self, items: list[Item]) -> list[Item]:
        """Waits for every process, and returns the items of them all, in order of rank."""
        if self.size == 1:
            return items
        import torch.distributed

        gathered: list[list[Item]] = [[] for _ in range(self.size)]
        torch.distributed.all_gather_object(gathered, items)
        return [item for part in gathered for item in part]

    def total(self, values: "Tensor") -> list[float]:
        if self.size > 1:
            import torch.distributed

            torch.distributed.all_reduce(values)
        return values.tolist()

    def wait(self) -> None:
        self.gather([])

    @contextmanager
    def leader_first(self) -> Iterator[None]:
        """The others run the block once the leader has, and so find its work done."""
        if not self.leads:
            self.wait()
        yield
        if self.leads:
            self.wait()


ALONE = Team()


@contextmanager
def torchrun_team(gpus: bool = False) -> Iterator[Team]:
    """With `gpus`, the processes can also exchange CUDA tensors."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield ALONE
        return
    import torch.distributed

    # After a resume, one process may have hours of work left and the others none.
    torch.distributed.init_process_group("cpu:gloo,cuda:nccl" if gpus else "gloo", timeout=timedelta(days=7))
    try:
        yield Team(torch.distributed.get_rank(), torch.distributed.get_world_size())
    finally:
        torch.distributed.destroy_process_group()
