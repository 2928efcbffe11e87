"""`mmsimt score`."""

import json
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from tabulate import tabulate

from mmsimt.evaluation.logs import Instance, read_log
from mmsimt.evaluation.metrics import Metrics, latency
from mmsimt.evaluation.origin import Origin, fingerprint
from mmsimt.evaluation.results import Point, check_curves, save_point, stored_result
from mmsimt.evaluation.scores import score
from mmsimt_common.errors import UserError
from mmsimt_common.files import checksum


def read_as_told(path: Path, tokenized: bool, bleu_tokenizer: str | None) -> list[Instance]:
    """The options win over what the log says of itself."""
    changes: dict[str, Any] = {"tokenized": True, "bleu_tokenizer": None} if tokenized else {}
    changes |= {"bleu_tokenizer": bleu_tokenizer} if bleu_tokenizer else {}
    return [replace(instance, **changes) for instance in read_log(path)]


def score_log(
    path: Path, instances: list[Instance], out: Path | None, point: Point, metrics: Metrics
) -> dict[str, Any]:
    """With `out`, also files the log there. Each log under one label is a point of that curve."""
    if out is None:
        return score(instances, metrics)
    log = checksum(path)[:12]
    point = replace(point, policy=point.policy or f"{path.resolve().parent.name}/{path.name}")
    origin = Origin(sentences=fingerprint((each.source, each.reference) for each in instances), code=log)
    check_curves(out, {point: origin})
    if (stored := stored_result(out, point)) and stored.origin.code != log:
        raise UserError(
            f"{out} holds another log as {point.policy!r} of {point.system!r}. Name this one with --setting."
        )
    return save_point(out, point, instances, origin, metrics)


def print_scores(rows: list[dict], metrics: Iterable[str], as_json: bool) -> None:
    if as_json:
        print(*map(json.dumps, rows), sep="\n")
        return
    shown = ("policy", "BLEU", "BLEU_interval", "chrF", *metrics, *latency.METRICS, "LongYAAL")
    last = ("real_time", "length_ratio", "empty", "pictures")
    table = [
        {
            key: "{:.2f} to {:.2f}".format(*row[key]) if key == "BLEU_interval" else row[key]
            for key in (*shown, *(key for key in row if key.endswith("_CA")), *last)
            if key in row
        }
        for row in rows
    ]
    print(tabulate(table, "keys", floatfmt=".2f", missingval="-"))
    unit = "millisecond" if rows[0]["unit"] == "ms" else rows[0]["unit"]
    print(f"Lag is in {unit}s. {rows[0]['signature'] or ''}")
