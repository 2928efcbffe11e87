"""The engine's record of a translation in progress."""

from dataclasses import dataclass, field
from typing import Any

from mmsimt.backends import Row
from mmsimt.policies import Policy

SPARE_PIECES = 10  # that an output may have beyond its source's share


@dataclass(eq=False)
class Hypothesis(Row):
    """`pieces` and `delays` only ever grow."""

    policy: Policy
    delays: list[int] = field(default_factory=list)  # source units read when each piece was written
    opened: bool = False  # in the backend
    done: bool = False
    diverted: bool = False  # from a loop, after the whole source was read
    notes: dict[str, Any] = field(default_factory=dict)
    runners_up: list[list[int]] = field(default_factory=list)  # the rest of a finished beam, the best first

    @property
    def capped(self) -> bool:
        """Whether the output is as long as the source read so far allows."""
        return len(self.pieces) >= min(self.source.growth * self.visible + SPARE_PIECES, self.source.limits[1])

    @property
    def can_step(self) -> bool:
        return not self.done and self.read <= len(self.source.unit_ends)

    def catch_up(self) -> None:
        """Makes the reads that need no decision."""
        arrived = len(self.source.unit_ends)
        self.read = max(self.read, self.policy.min_read(self.written))
        if self.source.final and self.read > arrived:
            self.read, self.done = arrived, self.done or not arrived
        while len(self.pieces) >= SPARE_PIECES and self.can_step and self.capped:
            if self.has_read_all:
                self.done = True
            else:
                self.read += 1
