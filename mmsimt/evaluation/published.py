"""Other people's figures, from `published.csv`, to set beside a run's."""

import csv
from dataclasses import dataclass
from importlib.resources import files

from mmsimt.evaluation.comparison import Comparison
from mmsimt_features.errors import unknown


@dataclass(frozen=True)
class Published:
    pair: str
    test_set: str
    sentences: int
    unit: str
    tokenized: str  # "yes", "no" or "not stated"
    system: str
    bleu: float
    lag: float | None  # None for a consecutive system
    source: str

    def differences(self, comparison: Comparison) -> list[str]:
        """What is known to make this figure incomparable with a run's."""
        same = {
            "test set": comparison.split in ("test", self.test_set) and comparison.sentences == self.sentences,
            "unit of lag": comparison.unit == self.unit,
            "tokenisation": self.tokenized in ("yes" if comparison.tokenized else "no", "not stated"),
        }
        return [name for name, equal in same.items() if not equal]


def load(name: str) -> list[Published]:
    text = files("mmsimt.evaluation").joinpath("published.csv").read_text(encoding="utf-8")
    rows = list(csv.DictReader(text.splitlines()))
    names = sorted({row["set"] for row in rows})
    if name not in names:
        raise unknown("set of published figures", name, names)
    return [
        Published(
            pair=row["pair"],
            test_set=row["test_set"],
            sentences=int(row["sentences"]),
            unit=row["unit"],
            tokenized=row["tokenized"],
            system=row["system"],
            bleu=float(row["BLEU"]),
            lag=float(row["AL"]) if row["AL"] else None,
            source=row["source"],
        )
        for row in rows
        if row["set"] == name
    ]
