"""Quality against lag."""

import math
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from mmsimt.evaluation.report.comparison import UNIT_NAMES, Comparison, System, group
from mmsimt.evaluation.report.estimates import Estimate
from mmsimt.evaluation.report.formats import printable
from mmsimt.evaluation.report.published import Published
from mmsimt_common.files import replacing

# The counts share no factor, so that no two systems look alike, in colour or in grey.
COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7b3294"),
    *("#8c510a", "#c1121f", "#7f9a00", "#1b2a6b", "#00a6a6", "#f0569c", "#1c2026"),
)
MARKERS = "os^DvP<X>*d"
PUBLISHED_GREY = "#555555"
STYLE: Any = {
    "text.parse_math": False,  # labels are users' text
    "text.usetex": False,
    "font.size": 9,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def save_curves(comparison: Comparison, published: Sequence[Published], labels: Sequence[str], stem: Path) -> None:
    """Writes `stem`.png and .pdf. A system's look follows its place in `labels`, to be the same in every plot."""
    with matplotlib.rc_context(STYLE):
        figure = draw_curves(comparison, published, labels)
        for kind, undated in (("png", {}), ("pdf", {"CreationDate": None})):
            with replacing(stem.with_name(f"{stem.name}.{kind}")) as partial:
                figure.savefig(partial, format=kind, dpi=180, bbox_inches="tight", metadata=undated)


def draw_curves(comparison: Comparison, published: Sequence[Published], labels: Sequence[str]) -> Figure:
    figure = Figure(figsize=(7, 5.2))
    axes = figure.add_subplot()
    ours = [line for system in comparison.systems for line in _draw_system(axes, system, labels.index(system.label))]
    lines = sorted(ours, key=_height, reverse=True) + _draw_published(axes, published)
    # Passed apart from their lines, since matplotlib would otherwise hide a label that starts with an underscore.
    names = [textwrap.fill(printable(str(line.get_label())), 40) for line in lines]
    if lines:
        axes.legend(lines, names, loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False, borderaxespad=0)
    axes.set_title(textwrap.fill(printable(comparison.title), 100), loc="left", fontsize=9, color=PUBLISHED_GREY)
    axes.set_xlabel(f"Average lagging in {UNIT_NAMES[comparison.unit]} (AL_hyp)")
    axes.set_ylabel(printable(comparison.axis))
    axes.grid(color="#e8e8e8", linewidth=0.6)
    axes.set_axisbelow(True)
    return figure


def _height(line: Line2D) -> float:
    """The legend follows the lines from top to bottom."""
    return float(np.asarray(line.get_ydata())[-1])


def _draw_system(axes: Axes, system: System, place: int) -> list[Line2D]:
    colour, curve, lines = COLOURS[place % len(COLOURS)], system.curve, []
    if settings := curve.simultaneous:
        lags = [setting.mean("AL_hyp") for setting in settings]
        estimates = [Estimate.of(setting.samples) for setting in settings]
        bleu, spread = [each.value for each in estimates], [each.spread for each in estimates]
        marker, size = MARKERS[place % len(MARKERS)], 4.5 if len(settings) > 1 else 7
        lines += axes.plot(lags, bleu, color=colour, marker=marker, markersize=size, linewidth=1.3, label=system.label)
        if not all(map(math.isnan, spread)):
            axes.errorbar(lags, bleu, yerr=spread, fmt="none", color=colour, linewidth=0.8)
    for setting, dashes in zip(curve.consecutive, _dash_patterns(len(curve.consecutive)), strict=True):
        label = system.label if len(curve.settings) == 1 else f"{system.label}, {setting.policy}"
        lines.append(axes.axhline(setting.mean(setting.axis), color=colour, dashes=dashes, linewidth=1.1, label=label))
    return lines


def _dash_patterns(count: int) -> list[tuple[int, ...]]:
    """Dashes, with one more dot between them for each further line."""
    return [(6, 2, *(1, 2) * dots) for dots in range(count)]


def _draw_published(axes: Axes, published: Sequence[Published]) -> list[Line2D]:
    """Grey and hollow, so that they are never taken for measurements."""
    lines = []
    for place, (system, figures) in enumerate(group(published, lambda figure: figure.system).items()):
        style: dict[str, Any] = {"color": PUBLISHED_GREY, "linewidth": 0.9, "label": f"{system} (published)"}
        lags = [figure.lag for figure in figures if figure.lag is not None]
        if lags:
            style |= {"marker": MARKERS[place % len(MARKERS)], "markerfacecolor": "white", "markersize": 6}
            lines += axes.plot(lags, [each.bleu for each in figures], linestyle=":" if lags[1:] else "", **style)
        else:
            lines.append(axes.axhline(figures[0].bleu, linestyle=":", **style))
    return lines
