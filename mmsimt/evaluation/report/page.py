"""The report as one HTML page that needs no other file."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader

from mmsimt.evaluation.alignment import align_logs, anticipated, timed_words
from mmsimt.evaluation.effects import picture_effects
from mmsimt.evaluation.logs import Instance
from mmsimt.evaluation.report.comparison import Comparison, Setting, System
from mmsimt.evaluation.report.formats import Table, printable


@dataclass
class Section:
    """Everything that the report shows of one comparison."""

    comparison: Comparison
    tables: list[Table]  # the main one first
    plot: Path


def render_page(sections: list[Section], overview: Table | None, costs: Table, notes: list[str], lag: float) -> str:
    environment = Environment(
        loader=PackageLoader("mmsimt.evaluation.report"), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template("report.html").render(
        sections=sections,
        overview=overview,
        costs=costs,
        notes=notes,
        plots=[base64.b64encode(section.plot.read_bytes()).decode() for section in sections],
        traces=[_traces(section.comparison, lag) for section in sections],
        printable=printable,
    )


def _traces(comparison: Comparison, lag: float) -> dict[str, Any] | None:
    """Every sentence as each row of the main table translated it, with its first seed."""
    if comparison.unit == "ms":
        return None
    rows = [(system, setting) for system in comparison.systems for setting, _ in system.curve.operating_points(lag)]
    logs = [setting.results[0].instances() for _, setting in rows]
    systems: list[dict[str, Any]] = []
    for (system, setting), log, aligned in zip(rows, logs, align_logs(logs), strict=True):
        plain: Sequence[Instance | None] = _without_picture(system, setting) or [None for _ in log]
        scores = setting.results[0].sentence_scores.round(1).tolist()
        sentences = list(map(_sentence, log, plain, aligned, scores))
        systems.append({"label": system.label, "policy": setting.policy, "sentences": sentences})
    marks = {mark for system in systems for *_, own in system["sentences"] for mark in " ".join(own.values()).split()}
    return {
        "texts": [(instance.source, instance.reference) for instance in logs[0]],  # the same for every system
        "pictured": next(filter(None, (setting.results[0].origin.pictured for _, setting in rows)), ""),
        "systems": systems,
        "words": comparison.unit != "piece",
        "marks": sorted(marks),
        "axis": comparison.axis,
    }


def _without_picture(system: System, setting: Setting) -> list[Instance] | None:
    if setting.results[0].point.image == "right" and "none" in system.curves:
        for other in system.curves["none"].settings:
            if other.policy == setting.policy:
                return other.results[0].instances()
    return None


def _sentence(instance: Instance, plain: Instance | None, links: list[int] | None, score: float) -> tuple[Any, ...]:
    """The last item gives the marks of the words that have any, by their place."""
    words, plain_words = timed_words(instance), plain and timed_words(plain)
    marks: Sequence[str] = [""] * len(instance.delays)
    if plain and words and plain_words:
        marks = picture_effects(words, instance.delays, plain_words, plain.delays)
    if links:
        marks = [
            f"{mark} guessed" if early else mark
            for mark, early in zip(marks, anticipated(instance, links), strict=True)
        ]
    return (
        instance.source_length,
        instance.prediction,
        instance.delays,
        score,
        {at: own for at, own in enumerate(marks) if own},
    )
