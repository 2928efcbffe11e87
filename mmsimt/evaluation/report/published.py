"""Other people's figures, from `published.csv`, to set beside a run's."""

import csv
from dataclasses import dataclass
from importlib.resources import files

from mmsimt.evaluation.report.comparison import Comparison
from mmsimt_common.errors import unknown

# Many test sets have 1,000 sentences, so these are known by their tokenised text.
FINGERPRINTS = {
    ("en-de", "test2016"): "4eb820879b45",
    ("en-fr", "test2016"): "aed45a6ebefe",
    ("en-cs", "test2016"): "a9e32f965d28",
}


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
        alike = comparison.split in ("test", self.test_set) and comparison.sentences == self.sentences
        fingerprint = FINGERPRINTS.get((self.pair, self.test_set))
        same = {
            "test set": fingerprint == comparison.fingerprint if fingerprint and comparison.tokenized else alike,
            "unit of lag": comparison.unit == self.unit,
            "tokenisation": self.tokenized in ("yes" if comparison.tokenized else "no", "not stated"),
        }
        return [name for name, equal in same.items() if not equal]


def load(name: str) -> list[Published]:
    text = files("mmsimt.evaluation.report").joinpath("published.csv").read_text(encoding="utf-8")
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
