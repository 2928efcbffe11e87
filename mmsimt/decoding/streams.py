"""The engine's record of a source sentence and of a translation in progress."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mmsimt.config.schema import MAX_PIECES
from mmsimt.data.subwords import END
from mmsimt.policies import Policy
from mmsimt_features.errors import UserError

LEAST_GROWTH = 3


@dataclass(eq=False)
class Source:
    """As much of a sentence as has arrived. Several hypotheses can share one."""

    regions: np.ndarray | None = None  # [regions, feature width]
    pieces: list[int] = field(default_factory=list)
    unit_ends: list[int] = field(default_factory=list)  # the pieces that are visible after each read
    final: bool = False
    slot: int | None = None  # its row of the engine's caches
    encoded: int = 0
    growth: int = LEAST_GROWTH  # the most target pieces for each of its own

    def extend(self, units: list[list[int]], final: bool = False) -> None:
        if len(self.pieces) + sum(map(len, units)) > MAX_PIECES:
            raise UserError(f"the sentence is longer than the limit of {MAX_PIECES:,} subwords")
        for unit in units:
            self.pieces += unit
            self.unit_ends.append(len(self.pieces))
        if final and self.unit_ends:
            self.pieces.append(END)
            self.unit_ends[-1] += 1
        self.final = final


@dataclass(eq=False)
class Hypothesis:
    """`pieces` and `delays` only ever grow."""

    source: Source
    policy: Policy
    pieces: list[int] = field(default_factory=list)
    delays: list[int] = field(default_factory=list)  # source units read when each piece was written
    read: int = 1  # past the units that have arrived while it waits for more
    written: int = 0  # complete target units
    done: bool = False
    diverted: bool = False  # from a loop, after the whole source was read
    notes: dict[str, Any] = field(default_factory=dict)
    runners_up: list[list[int]] = field(default_factory=list)  # the rest of a finished beam, the best first
    row: int | None = None  # of the engine's target cache

    @property
    def visible(self) -> int:
        return self.source.unit_ends[self.read - 1]

    @property
    def has_read_all(self) -> bool:
        return self.source.final and self.read == len(self.source.unit_ends)

    @property
    def capped(self) -> bool:
        """Whether the output is as long as the source read so far allows."""
        return len(self.pieces) >= min(self.source.growth * self.visible + 10, 2 * MAX_PIECES)

    def catch_up(self) -> bool:
        """Makes the reads that need no decision. True if there is a step to take now."""
        arrived = len(self.source.unit_ends)
        self.read = max(self.read, self.policy.min_read(self.written))
        if self.source.final:
            self.read = min(self.read, arrived)
            self.done = self.done or not arrived
        while not self.done and self.read <= arrived and self.capped:
            self.done = self.has_read_all
            self.read += not self.done
        return not self.done and self.read <= arrived
