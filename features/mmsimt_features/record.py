"""Which detector made a picture's features."""

from dataclasses import asdict, dataclass, replace
from typing import Any

IMPORTED = "imported:"  # begins the detector's name in a file from `features import`


@dataclass(frozen=True)
class DetectorRecord:
    """Where features came from. Features are interchangeable when their records are equal."""

    name: str  # a spec that loads the detector again
    weights: str
    settings: dict[str, Any]
    width: int

    def __str__(self) -> str:
        settings = "".join(f", {key} {value}" for key, value in self.settings.items())
        return f"{self.name} (width {self.width}{settings}, weights {self.weights[:19]})"

    def differences(self, other: "DetectorRecord") -> str:
        mine, theirs = (asdict(record) | record.settings | {"settings": None} for record in (self, other))
        keys = [key for key in mine | theirs if mine.get(key) != theirs.get(key)]
        return "; ".join(f"{key} {mine.get(key)}, not {theirs.get(key)}" for key in keys)

    def without_precision(self) -> "DetectorRecord":
        """Precision follows the machine that extracts, and only rounds the same features."""
        return replace(self, settings=self.settings | {"precision": None})
