"""Pass rates of a model on everyday English sentences of the kinds that caption models get wrong.

The sentences in everyday.tsv were written by a model for this check. Tune on its `tune` half only.
"""

import argparse
import csv
import logging
import logging.handlers
import re
from collections import Counter
from pathlib import Path

from mmsimt import Translator

NEGATION = {
    "de": r"\b(nicht|nichts|kein\w*|nie|niemals|niemand|ohne)\b",
    "fr": r"\b(pas|jamais|rien|aucune?|sans)\b|\bpersonne n",
    "cs": r"\b(ne(?!bo\b|s[eo]u?\b|daleko|věst)\w+|nikd[oy]|žádn\w+|bez)\b",
}
LOOP = re.compile(r"(\D{2,40}?)\1\1|([.,!?])\2\2")
LOOP_POLICIES = (None, "wait-k:k=1", "wait-k:k=3", "wait-if-diff", "consecutive", "consecutive:beam=4")


def passes(translator: Translator, row: dict[str, str]) -> bool:
    """`wanted` holds what must come through unchanged, and each language's column a pattern for what must appear."""
    language, kind, source = translator.model.direction.target, row["kind"], row["source"]
    if kind == "loop":
        texts = [result.text for (result,) in translator.sweep([source], LOOP_POLICIES)]
        return not any(LOOP.search(text.replace("...", "…", source.count("..."))) for text in texts)
    if kind == "notice":
        return gives_notice(translator, source)
    text = translator.translate([source])[0].text
    if kind == "negation":
        return bool(re.search(NEGATION[language], text, re.IGNORECASE))
    if kind in ("number", "name"):
        return all(re.search(rf"(?<![\w.,]){re.escape(word)}(?![.,]?\w)", text) for word in row["wanted"].split())
    return bool(re.search(row[language], text))


def gives_notice(translator: Translator, source: str) -> bool:
    handler = logging.handlers.BufferingHandler(capacity=10)
    logging.getLogger("mmsimt").addHandler(handler)
    Translator(translator.model, notice=True).translate([source])
    logging.getLogger("mmsimt").removeHandler(handler)
    return bool(handler.buffer)


def pass_counts(translator: Translator, half: str, show: bool = False) -> dict[str, tuple[int, int]]:
    """For each kind, how many pass and how many there are."""
    with Path(__file__).with_suffix(".tsv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE, restval=""))
    passed: Counter[str] = Counter()
    total: Counter[str] = Counter()
    for row in rows:
        if row["half"] == half and (row["kind"] != "case" or row[translator.model.direction.target]):
            total[row["kind"]] += 1
            passed[row["kind"]] += (ok := passes(translator, row))
            if show and not ok:
                print(f"  {row['source']} -> {translator.translate([row['source']])[0].text}")
    return {kind: (passed[kind], count) for kind, count in total.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--half", choices=("tune", "held-out"), default="tune")
    parser.add_argument("--show", action="store_true", help="Print the sentences that fail.")
    arguments = parser.parse_args()
    for name in arguments.models:
        counts = pass_counts(Translator(Translator.load(name).model), arguments.half, arguments.show)
        print(f"{name}: " + ", ".join(f"{kind} {passed}/{total}" for kind, (passed, total) in counts.items()))


if __name__ == "__main__":
    main()
