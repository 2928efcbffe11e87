"""The report as one HTML page that needs no other file."""

import base64
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader

from mmsimt.evaluation.comparison import Comparison
from mmsimt.evaluation.formats import Table, printable

STEPPED_SENTENCES = 100  # keeps the page small enough to mail


@dataclass
class Section:
    """Everything that the report shows of one comparison."""

    comparison: Comparison
    tables: list[Table]  # the main one first
    plot: Path


def render_page(sections: list[Section], overview: Table | None, notes: list[str], lag: float) -> str:
    environment = Environment(
        loader=PackageLoader("mmsimt.evaluation"), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    return environment.get_template("report.html").render(
        sections=sections,
        overview=overview,
        notes=notes,
        plots=[base64.b64encode(section.plot.read_bytes()).decode() for section in sections],
        traces=[_traces(section.comparison, lag) for section in sections],
        printable=printable,
    )


def _traces(comparison: Comparison, lag: float) -> dict[str, Any] | None:
    """The first sentences as each row of the main table translated them, with its first seed."""
    if comparison.unit == "ms":
        return None
    systems = []
    for system in comparison.systems:
        for setting, _ in system.curve.operating_points(lag):
            instances = setting.results[0].instances()[:STEPPED_SENTENCES]
            sentences = [(each.source_length, each.prediction, each.delays) for each in instances]
            systems.append({"label": system.label, "policy": setting.policy, "sentences": sentences})
    texts = [(instance.source, instance.reference) for instance in instances]  # the same for every system
    return {"texts": texts, "systems": systems, "words": comparison.unit == "word"}
