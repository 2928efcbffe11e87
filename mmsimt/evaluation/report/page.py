"""The report as one HTML page that needs no other file."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader

from mmsimt.data.words import source_words
from mmsimt.evaluation.effects import picture_effects
from mmsimt.evaluation.logs import Instance
from mmsimt.evaluation.report.comparison import Comparison, Setting, System
from mmsimt.evaluation.report.formats import Table, printable

STEPPED_SENTENCES = 100  # keeps the page small enough to mail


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
    """The first sentences as each row of the main table translated them, with its first seed."""
    if comparison.unit == "ms":
        return None
    rows = [(system, setting) for system in comparison.systems for setting, _ in system.curve.operating_points(lag)]
    # Where only some sentences had a picture, those come first.
    flags = next(filter(None, (setting.results[0].origin.pictured for _, setting in rows)), "")
    places = sorted(range(comparison.sentences), key=lambda place: flags[place : place + 1] != "1")[:STEPPED_SENTENCES]
    systems, marked = [], False
    for system, setting in rows:
        instances, plain = setting.results[0].instances(), _without_picture(system, setting)
        sentences = [_sentence(instances[place], plain[place] if plain else None) for place in places]
        marked |= any(any(effects) for *_, effects in sentences)
        systems.append({"label": system.label, "policy": setting.policy, "sentences": sentences})
    texts = [(instances[place].source, instances[place].reference) for place in places]  # the same for every system
    return {"texts": texts, "systems": systems, "words": comparison.unit != "piece", "marked": marked}


def _without_picture(system: System, setting: Setting) -> list[Instance] | None:
    if setting.results[0].point.image == "right" and "none" in system.curves:
        for other in system.curves["none"].settings:
            if other.policy == setting.policy:
                return other.results[0].instances()
    return None


def _sentence(instance: Instance, plain: Instance | None) -> tuple[float, str, Sequence[float], Sequence[str]]:
    effects: Sequence[str] = []
    words, plain_words = _timed_words(instance), plain and _timed_words(plain)
    if plain and words and plain_words:
        effects = picture_effects(words, instance.delays, plain_words, plain.delays)
    return instance.source_length, instance.prediction, instance.delays, effects


def _timed_words(instance: Instance) -> list[str] | None:
    """Whatever has one delay each, if the log spells it."""
    choices = (source_words(instance.prediction, characters) for characters in (False, True))
    return next((words for words in choices if len(words) == len(instance.delays) and instance.unit != "piece"), None)
