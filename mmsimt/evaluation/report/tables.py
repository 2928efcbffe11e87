"""What the report's tables hold. A table with no rows is left out of the report."""

import functools
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import numpy as np

from mmsimt.config.recorded import costs_by_curve
from mmsimt.evaluation.metrics import latency
from mmsimt.evaluation.report.comparison import Comparison, Setting, System
from mmsimt.evaluation.report.estimates import Estimate, Gain, number
from mmsimt.evaluation.report.formats import Cell, Table
from mmsimt.evaluation.report.published import Published
from mmsimt.evaluation.results import IMAGES
from mmsimt_common.progress import duration

FIXED_LAGS = {
    "word": (1.5, 2, 2.5, 3, 3.5, 4),
    "character": (2, 3, 4, 5, 6, 7),
    "piece": (2, 3, 4, 5, 6, 7),
    "ms": (1000, 1500, 2000, 3000, 4000),
}
UNCERTAINTY = "Brackets are 95% bootstrap intervals over sentences; ± is the standard deviation over seeds."


def main_table(comparison: Comparison, lag: float) -> Table:
    caption = (
        f"Each system at the setting with the best validation BLEU among those with validation AL_hyp at most {lag:g}, "
        f"or else at its lowest lag. Without validation results, all its settings are listed. {UNCERTAINTY}"
    )
    table = Table("main", "Operating points", caption, [], [])
    for system in comparison.systems:
        for setting, note in system.curve.operating_points(lag):
            row, record = _describe(system, setting, (*comparison.further_metrics, "AL", "AL_hyp"))
            table.rows.append(row | {"Note": note})
            table.records.append(record | {"note": note})
    return _without_idle_columns(table)


def points_table(comparison: Comparison) -> Table:
    table = Table("points", "Every setting", UNCERTAINTY, [], [])
    for system in comparison.systems:
        for curve in system.curves.values():
            for setting in curve.settings:
                row, record = _describe(system, setting, (*comparison.further_metrics, *latency.METRICS))
                table.rows.append(row)
                valid = setting.validation
                table.records.append(record | {f"valid_{key}": valid.mean(key) for key in ("BLEU", "AL_hyp") if valid})
    return _without_idle_columns(table)


def _describe(system: System, setting: Setting, metrics: tuple[str, ...]) -> tuple[dict[str, Cell], dict[str, Any]]:
    score, image = Estimate.of(setting.samples), setting.results[0].point.image
    others = [metric for metric in ("BLEU", "chrF", *metrics) if metric != setting.axis]
    means = {metric: setting.mean(metric) for metric in (*others, "length_ratio", "empty")}
    flags = setting.results[0].origin.pictured
    pictures = flags.count("1") if flags else None
    row: dict[str, Cell] = {"System": system.label, "Policy": setting.policy, "Image": image}
    row |= {"With a picture": f"{pictures:,} of {len(flags):,}" if flags else ""}
    row |= {setting.axis: score.text, "95% interval": score.interval}
    row |= {metric: number(means[metric]) for metric in others}
    row |= {"Length ratio": number(means["length_ratio"]), "Empty": f"{means['empty']:g}" if means["empty"] else ""}
    row |= {"Seeds": str(score.seeds)}
    names = {"system": system.label, "policy": setting.policy, "image": image}
    return row, names | score.record(setting.axis) | means | {"pictures": pictures}


def _without_idle_columns(table: Table) -> Table:
    for column, usual in (("Image", "none"), ("Seeds", "1")):
        if all(row[column] == usual for row in table.rows):
            table.rows = [row | {column: ""} for row in table.rows]
    return table


def fixed_lag_tables(comparison: Comparison, baseline: str | None, chosen_lag: float) -> tuple[Table, Table]:
    """The score at each of the fixed lags and at the user's own, and its gain over the baseline's."""
    lags = sorted({*FIXED_LAGS[comparison.unit], chosen_lag})
    unreached = f"Where a curve does not reach, its nearest point is given as {comparison.axis} @ AL_hyp."
    caption = (
        f"Interpolated between each system's two nearest settings. {unreached} "
        f"{comparison.axis} and lag are resampled together. {UNCERTAINTY}"
    )
    scores = Table("at-lag", f"{comparison.axis} at equal lag (AL_hyp)", caption, [], [])
    caption = (
        f"The difference in {comparison.axis} at equal lag, its 95% interval, and the paired bootstrap's two-sided p. "
        + unreached
    )
    gains = Table("gains", f"Gain over {baseline}", caption, [], [])
    bases = {lag: _baseline_at(comparison, baseline, lag) for lag in lags}
    score_cells: dict[str, dict[float, Cell]] = {system.label: {} for system in comparison.systems}
    gain_cells: dict[str, dict[float, Cell]] = {label: {} for label in score_cells if label != baseline}
    for system in comparison.systems:
        for lag in lags:
            if (samples := system.curve.samples_at(lag)) is None:
                continue
            score, where = Estimate.of(samples), {"system": system.label, "AL_hyp": lag}
            score_cells[system.label][lag] = (score.text, score.interval)
            scores.records.append(where | score.record(comparison.axis))
            if (base := bases[lag]) is not None and system.label != baseline:
                gain = Gain.of(samples, base)
                gain_cells[system.label][lag] = gain.cell
                gains.records.append(where | {"baseline": baseline} | gain.record())
        if not score_cells[system.label] and (nearest := system.curve.nearest(chosen_lag)):
            where = {"system": system.label, "AL_hyp": nearest.mean("AL_hyp")}
            scores.records.append(where | Estimate.of(nearest.samples).record(comparison.axis))
    scores.rows, gains.rows = _rows_by_lag(comparison, score_cells), _rows_by_lag(comparison, gain_cells)
    return scores, gains


def _rows_by_lag(comparison: Comparison, cells: dict[str, dict[float, Cell]]) -> list[dict[str, Cell]]:
    """A column for each lag that some system reaches. The others keep their rows, since one of them may be the best."""
    lags = sorted({lag for own in cells.values() for lag in own})

    def cell(system: System, lag: float) -> Cell:
        if lag in cells[system.label]:
            return cells[system.label][lag]
        nearest = system.curve.nearest(lag)
        return f"({number(nearest.mean(comparison.axis))} @ {number(nearest.mean('AL_hyp'))})" if nearest else ""

    systems = [system for system in comparison.systems if system.label in cells and lags]
    return [{"System": each.label, **{f"Lag {lag:g}": cell(each, lag) for lag in lags}} for each in systems]


def _baseline_at(comparison: Comparison, baseline: str | None, lag: float) -> np.ndarray | None:
    """A consecutive baseline is the same at every lag, as in the plot."""
    for system in comparison.systems:
        if system.label == baseline:
            curve = system.curve
            return (
                curve.consecutive[0].samples if curve.consecutive and not curve.simultaneous else curve.samples_at(lag)
            )
    return None


def image_table(comparison: Comparison) -> Table:
    caption = (
        f"{comparison.axis} on the sentences that have an image: with their own, with another's and with none. "
        "It is compared at equal lag where the curves allow it and otherwise at the same setting, with the paired "
        f"test of the right image's gain. {UNCERTAINTY}"
    )
    table = Table("images", "Does the image help?", caption, [], [])
    for system, sentences in map(System.on_pictured, comparison.systems):
        for where, by_image in _image_conditions(system, FIXED_LAGS[comparison.unit]):
            row: dict[str, Cell] = {
                "System": system.label,
                "Setting": where,
                "Sentences": f"{sentences or comparison.sentences:,}",
            }
            row |= {image.capitalize(): "" for image in IMAGES} | {f"Right - {image}": "" for image in IMAGES[1:]}
            for image, samples in by_image.items():
                score = Estimate.of(samples)
                row[image.capitalize()] = (score.text, score.interval)
                record: dict[str, Any] = {
                    "system": system.label,
                    "setting": where,
                    "image": image,
                    **score.record(comparison.axis),
                }
                if image != "right" and "right" in by_image:
                    gain = Gain.of(by_image["right"], samples)
                    row[f"Right - {image}"] = gain.cell
                    record |= gain.record()
                table.records.append(record | {"sentences": sentences or comparison.sentences})
            table.rows.append(row)
    return table


def _image_conditions(system: System, lags: tuple[float, ...]) -> Iterator[tuple[str, dict[str, np.ndarray]]]:
    """Wherever two conditions can be compared: a name for the place, and each condition's samples."""
    if len(system.curves) == 1:
        return
    interpolated: set[str] = set()
    for lag in lags:
        reached = {
            image: score for image, curve in system.curves.items() if (score := curve.samples_at(lag)) is not None
        }
        if len(reached) > 1:
            interpolated |= set(reached)
            yield f"lag {lag:g}", reached
    for setting in system.curve.settings:
        same = {
            image: other.samples
            for image, curve in system.curves.items()
            for other in curve.settings
            if other.policy == setting.policy
        }
        if len(same) > 1 and (setting.consecutive or not interpolated.issuperset(same)):
            yield f"{setting.policy} (lag {number(setting.results[0].samples[1][0])})", same


def published_table(comparison: Comparison, figures: list[Published]) -> Table:
    caption = "As their authors give them, not measured here. A figure that differs in its set-up is not drawn."
    table = Table("published", "Published figures", caption, [], [])
    for figure in figures:
        differences = ", ".join(figure.differences(comparison))
        table.rows.append(
            {
                "System": figure.system,
                "BLEU": number(figure.bleu),
                "AL": "" if figure.lag is None else number(figure.lag),
                "Source": figure.source,
                "Test set": figure.test_set,
                "Tokenised": figure.tokenized,
                "Differs in": differences,
            }
        )
        table.records.append(asdict(figure) | {"differs_in": differences})
    return table


def cost_table(comparisons: list[Comparison]) -> Table:
    caption = (
        "The time of the updates, without validation, as the mean over seeds. "
        "The total adds that of the run's other models which a system starts or learns from."
    )
    table = Table("costs", "Size and training time", caption, [], [])
    known = functools.cache(costs_by_curve)
    for system in (system for comparison in comparisons for system in comparison.systems):
        seeds = system.curve.settings[0].results
        found = (known(each.run_dir).get((each.point.system, each.point.seed, each.point.pair)) for each in seeds)
        costs = [cost for cost in found if cost]
        if not costs:
            continue
        seconds, total = np.mean([(cost.seconds, cost.total_seconds) for cost in costs], axis=0).tolist()
        name, parameters, _, _, device = costs[0]
        record = {"system": system.label, "model": name, "parameters": parameters}
        record |= {"seconds": seconds, "total_seconds": total, "device": device}
        if record not in table.records:  # as it is on each test set
            row: dict[str, Cell] = {"System": system.label, "Model": name, "Parameters": f"{parameters:,}"}
            table.rows.append(row | {"Own training": duration(seconds), "Total": duration(total), "Device": device})
            table.records.append(record)
    return table


def overview_table(comparisons: list[Comparison], mains: list[Table]) -> Table:
    """The main tables side by side, which for several language pairs is the table of a paper."""
    axis = comparisons[0].axis
    caption = f"{axis} @ AL_hyp at each system's operating point. Columns cannot be compared with each other. "
    caption += " ".join(f"({place}) {comparison.title}." for place, comparison in enumerate(comparisons, 1))
    columns = [f"({place}) {comparison.pair}, {comparison.split}" for place, comparison in enumerate(comparisons, 1)]
    rows: dict[tuple[str, str], dict[str, Cell]] = {}
    records = []
    for column, comparison, main in zip(columns, comparisons, mains, strict=True):
        labels = [record["system"] for record in main.records]
        for shown, record in zip(main.rows, main.records, strict=True):
            label = record["system"]
            policy = record["policy"] if labels.count(label) > 1 else ""
            row = rows.setdefault((label, policy), {"System": label, "Policy": policy, **dict.fromkeys(columns, "")})
            row[column] = f"{shown[axis]} @ {shown['AL_hyp']}"
            records.append({"comparison": comparison.title} | record)
    return Table("overview", "Overview", caption, list(rows.values()), records)
