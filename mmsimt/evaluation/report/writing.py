"""`mmsimt report`: from run folders to tables, plots and a page."""

import math
import tempfile
from collections.abc import Container, Sequence
from pathlib import Path

from mmsimt.config.folders import RECORD, RUN_RECORD, system_folders
from mmsimt.evaluation.report import formats, tables
from mmsimt.evaluation.report.comparison import Comparison, load_comparisons
from mmsimt.evaluation.report.formats import Table
from mmsimt.evaluation.report.page import Section, render_page
from mmsimt.evaluation.report.plots import save_curves
from mmsimt.evaluation.report.published import Published
from mmsimt.evaluation.report.published import load as load_published
from mmsimt.evaluation.report.publishing import publish
from mmsimt.evaluation.results import Point, file_name
from mmsimt_common.errors import UserError, unknown
from mmsimt_common.files import write_text

DEFAULT_LAG = 3.0


def write_report(
    run_dirs: Sequence[Path],
    out: Path,
    *,
    baseline: str | None = None,
    lag: float | None = None,
    published: str | None = None,
    metric: str | None = None,
    only: Container[Point] | None = None,
) -> str:
    """Writes the report into `out`, and returns its main tables as plain text.

    `baseline` is the label of the system that the others are tested against, `lag` the most validation AL_hyp that an
    operating point may have, and `published` the name of a set of figures in `published.csv`.
    `metric` takes the place of BLEU in the plots, intervals and tests. `only` leaves out all other points.
    """
    lag = DEFAULT_LAG if lag is None else lag
    if math.isnan(lag):
        raise UserError("The lag must be a number")
    figures = load_published(published) if published else []
    comparisons = load_comparisons(run_dirs, only, metric or "BLEU")
    if not comparisons:
        raise UserError("Name at least one run folder")
    labels = list(dict.fromkeys(system.label for comparison in comparisons for system in comparison.systems))
    if baseline is not None and baseline not in labels:
        raise unknown("baseline", baseline, map(formats.printable, labels))

    with tempfile.TemporaryDirectory() as staging:
        notes = [] if only is not None else [note for run_dir in run_dirs for note in _unfinished(run_dir)]
        text = _write(comparisons, labels, figures, Path(staging), notes, baseline, lag, published)
        publish(Path(staging), out)
    return text


def _unfinished(run_dir: Path) -> list[str]:
    folders = system_folders(run_dir) if (run_dir / RUN_RECORD).exists() else []
    names = ", ".join(folder.name for folder in folders if not (folder / RECORD).exists())
    return [f"The run {run_dir} is unfinished: it has yet to train {names}."] if names else []


def _write(
    comparisons: list[Comparison],
    labels: list[str],
    figures: list[Published],
    out: Path,
    notes: list[str],
    baseline: str | None,
    lag: float,
    published: str | None,
) -> str:
    sections = []
    for place, comparison in enumerate(comparisons, 1):
        suffix = "" if place == 1 else f"-{file_name(place, comparison.pair, comparison.split)}"
        same_pair = [figure for figure in figures if figure.pair == comparison.pair.lower()]
        comparable = [
            figure for figure in same_pair if not figure.differences(comparison) and comparison.axis == "BLEU"
        ]
        save_curves(comparison, comparable, labels, out / f"curves{suffix}")
        section = Section(comparison, _tables(comparison, lag, baseline, same_pair), out / f"curves{suffix}.png")
        for table in section.tables:
            _write_table(table, comparison.title, out, suffix)
        sections.append(section)
        if published and not comparable:
            notes.append(f"No published {published} figure is drawn for {comparison.title}: none has that set-up.")
        if baseline is not None and all(table.name != "gains" for table in section.tables):
            notes.append(f"No system shares one of the fixed lags with {baseline} in {comparison.title}.")

    overview = None
    if len(sections) > 1:
        overview = tables.overview_table(comparisons, [section.tables[0] for section in sections])
        _write_table(overview, "all test sets", out, "")
    costs = tables.cost_table(comparisons)
    if costs.rows:
        _write_table(costs, "all systems", out, "")
    write_text(out / "report.md", _markdown(sections, overview, costs, notes))
    write_text(out / "report.html", render_page(sections, overview, costs, notes, lag))
    mains = [f"{formats.printable(each.comparison.title)}\n\n{formats.as_text(each.tables[0])}" for each in sections]
    return "\n\n".join([*mains, *map(formats.printable, notes)])


def _tables(comparison: Comparison, lag: float, baseline: str | None, published: list[Published]) -> list[Table]:
    every = [
        tables.main_table(comparison, lag),
        tables.published_table(comparison, published),
        *tables.fixed_lag_tables(comparison, baseline, lag),
        tables.image_table(comparison),
        tables.points_table(comparison),
    ]
    return [table for table in every if table.rows]


def _write_table(table: Table, heading: str, out: Path, suffix: str) -> None:
    write_text(out / f"{table.name}{suffix}.tex", formats.as_latex(table, heading))
    write_text(out / f"{table.name}{suffix}.csv", formats.as_csv(table))


def _markdown(sections: list[Section], overview: Table | None, costs: Table, notes: list[str]) -> str:
    blocks = ["# Results\n", *(formats.escape_markdown(note) + "\n" for note in notes)]
    if overview:
        blocks.append(formats.as_markdown(overview))
    for section in sections:
        blocks.append(f"## {formats.escape_markdown(section.comparison.title)}\n")
        blocks.append(f"sacrebleu: {formats.escape_markdown(section.comparison.signature)}\n")
        blocks.append(f"![Quality against lag]({section.plot.name})\n")
        blocks += map(formats.as_markdown, section.tables)
    if costs.rows:
        blocks += ["## All systems\n", formats.as_markdown(costs)]
    return "\n".join(blocks)
