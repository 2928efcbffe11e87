"""Sorts results into what may be compared: a comparison has systems, a system has curves, a curve has settings."""

import math
from collections import Counter
from collections.abc import Callable, Container, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mmsimt.evaluation import statistics
from mmsimt.evaluation.results import IMAGES, Point, Result, load_points
from mmsimt_common.errors import UserError

VALIDATION = "valid"
UNNAMED = ""  # the pair or split of a log that was filed without one
UNIT_NAMES = {"word": "words", "character": "characters", "piece": "subwords", "ms": "milliseconds"}

Lookup = dict[tuple[Path, Point], Result]


def group[Item, Key: Hashable](items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


@dataclass
class Setting:
    """One policy of one system, with a result for each seed."""

    policy: str
    results: list[Result]
    validation: "Setting | None" = None

    def mean(self, metric: str) -> float:
        """NaN where the metric is not defined."""
        return float(np.array([result.scores.get(metric) for result in self.results], dtype=float).mean())

    @property
    def axis(self) -> str:
        return self.results[0].axis

    @property
    def samples(self) -> np.ndarray:
        """[seed, sample], of the report's axis."""
        return np.array([result.samples[0] for result in self.results])

    @property
    def consecutive(self) -> bool:
        return all(result.consecutive for result in self.results)

    @property
    def simultaneous(self) -> bool:
        """Not just the opposite of consecutive: a setting that writes nothing at all is neither."""
        return not self.consecutive and not math.isnan(self.mean("AL_hyp"))


@dataclass
class Curve:
    """One system's settings under one image condition, by rising lag."""

    settings: list[Setting]

    @property
    def simultaneous(self) -> list[Setting]:
        return [setting for setting in self.settings if setting.simultaneous]

    @property
    def consecutive(self) -> list[Setting]:
        return [setting for setting in self.settings if setting.consecutive]

    def samples_at(self, lag: float) -> np.ndarray | None:
        """[seed, sample], from each seed's own curve. None unless all of them reach `lag`."""
        results = (result for setting in self.simultaneous for result in setting.results)
        seeds = []
        for points in group(results, lambda result: result.point.seed).values():
            bleu, lags = np.stack([result.samples for result in points], axis=1)
            samples = statistics.bleu_at_lag(bleu, lags, lag)
            if samples is None:
                return None
            seeds.append(samples)
        return np.array(seeds) if seeds else None

    def nearest(self, lag: float) -> Setting | None:
        """None if no setting writes anything."""
        written = [*self.simultaneous, *self.consecutive]
        return min(written, key=lambda setting: abs(setting.mean("AL_hyp") - lag), default=None)

    def operating_points(self, lag: float) -> list[tuple[Setting, str]]:
        """The setting that validation data chooses, then any consecutive ones, each with a note if it needs one."""
        candidates = [(setting, setting.validation) for setting in self.simultaneous if setting.validation]
        allowed = [(setting, valid) for setting, valid in candidates if valid.mean("AL_hyp") <= lag]
        if allowed:
            chosen = [(max(allowed, key=lambda pair: pair[1].mean("BLEU"))[0], "")]
        elif candidates:
            chosen = [(min(candidates, key=lambda pair: _lag(pair[1]))[0], "lowest lag")]
        else:
            chosen = [(setting, "no validation") for setting in self.settings if not setting.consecutive]
        return chosen + [(setting, "") for setting in self.consecutive]


@dataclass
class System:
    label: str
    curves: dict[str, Curve]  # by image condition, in the order of IMAGES

    @property
    def curve(self) -> Curve:
        """The one that stands for the system: that with the most settings, and of equals the right image's."""
        return max(self.curves.values(), key=lambda curve: len(curve.settings))

    def on_pictured(self) -> tuple["System", int | None]:
        """Only on the sentences that had a picture, where that is known; and their number."""
        flags = self.curves["right"].settings[0].results[0].origin.pictured if "right" in self.curves else None
        if not flags or "1" not in flags:
            return self, None
        curves = {
            image: Curve(
                [replace(each, results=[one.on_pictured(flags) for one in each.results]) for each in curve.settings]
            )
            for image, curve in self.curves.items()
        }
        return System(self.label, curves), flags.count("1")


@dataclass
class Comparison:
    """Systems scored on the same sentences and references, with the same tokenisation and unit of lag."""

    pair: str
    split: str
    unit: str
    tokenized: bool
    fingerprint: str
    sentences: int
    signature: str
    systems: list[System]

    @property
    def axis(self) -> str:
        return self.systems[0].curve.settings[0].axis

    @property
    def further_metrics(self) -> tuple[str, ...]:
        settings = (each for system in self.systems for curve in system.curves.values() for each in curve.settings)
        return tuple(dict.fromkeys(spec for each in settings for result in each.results for spec in result.metrics))

    @property
    def title(self) -> str:
        text = "tokenised" if self.tokenized else "detokenised"
        return (
            f"{self.pair}, {self.split} ({self.sentences:,} sentences, fingerprint {self.fingerprint[:6]}), "
            f"{text} BLEU, lag in {UNIT_NAMES[self.unit]}"
        )


def load_comparisons(
    run_dirs: Sequence[Path], only: Container[Point] | None = None, axis: str = "BLEU"
) -> list[Comparison]:
    """The main comparison comes first. Validation results get their own only in a run that has no others."""
    folders = _folder_names(run_dirs)
    stored: Lookup = {}
    shown: list[Result] = []
    for run_dir in folders:
        results = [result for result in load_points(run_dir) if only is None or result.point in only]
        if not results:
            raise UserError(f"{run_dir} holds no results. Write some with `mmsimt run` or `mmsimt evaluate --out`.")
        stored |= {(run_dir, result.point): result for result in results}
        own = [result for result in results if result.point.split != VALIDATION] or results
        shown += [result.on_axis(axis) for result in own]

    named = {result.origin.sentences: result.point.pair for result in shown if result.point.pair != UNNAMED}

    def conditions(result: Result) -> tuple[str, str, str, str]:
        pair = result.point.pair or named.get(result.origin.sentences, UNNAMED)
        tokenizer = next((part for part in result.scores["signature"].split("|") if part.startswith("tok:")), "")
        return pair, result.origin.sentences, result.scores["unit"], tokenizer

    comparisons = [_comparison(results, folders, stored) for results in group(shown, conditions).values()]
    pairs = [comparison.pair for comparison in comparisons]
    return sorted(comparisons, key=lambda each: (each.split != "test", pairs.index(each.pair), -len(each.systems)))


def _comparison(results: list[Result], folders: dict[Path, str], stored: Lookup) -> Comparison:
    """The same sentences may have been filed under several names, of which `test` or the commonest is shown."""
    splits = Counter(result.point.split for result in results if result.point.split != UNNAMED)
    once = {(result.run_dir, replace(result.point, split=UNNAMED, pair=UNNAMED)): result for result in results}
    return Comparison(
        pair=max(result.point.pair for result in results) or "unnamed pair",
        split="test" if "test" in splits else max(splits, key=splits.__getitem__, default="unnamed set"),
        unit=results[0].scores["unit"],
        tokenized=results[0].tokenized,
        fingerprint=results[0].origin.sentences,
        sentences=results[0].scores["sentences"],
        signature=results[0].scores["signature"],
        systems=_systems(list(once.values()), folders, stored),
    )


def _folder_names(run_dirs: Sequence[Path]) -> dict[Path, str]:
    """Each folder once, called by its name, or by its path if another has that name too."""
    given = {run_dir.resolve(): run_dir for run_dir in run_dirs}
    names = Counter(path.name for path in given)
    return {run_dir: path.name if names[path.name] == 1 else str(run_dir) for path, run_dir in given.items()}


def _systems(results: list[Result], folders: dict[Path, str], stored: Lookup) -> list[System]:
    """One label in several folders is one system with several seeds, unless a seed is repeated."""
    runs = {(result.point.system, result.point.seed, result.run_dir) for result in results}
    ambiguous = {label for (label, _), count in Counter(run[:2] for run in runs).items() if count > 1}

    def label(result: Result) -> str:
        name = result.point.system
        return f"{name} ({folders[result.run_dir]})" if name in ambiguous else name

    systems = []
    for name, own in group(results, label).items():
        by_image = group(own, lambda result: result.point.image)
        systems.append(System(name, {image: _curve(by_image[image], stored) for image in IMAGES if image in by_image}))
    return sorted(systems, key=lambda system: (not system.curve.simultaneous, system.label.casefold()))


def _curve(results: list[Result], stored: Lookup) -> Curve:
    settings = []
    in_order = sorted(results, key=lambda result: result.point.seed)
    for policy, seeds in group(in_order, lambda result: result.point.policy).items():
        keys = [(result.run_dir, replace(result.point, split=VALIDATION)) for result in seeds]
        validation = [stored[key] for key in keys if key in stored]
        settings.append(Setting(policy, seeds, Setting(policy, validation) if validation else None))
    return Curve(sorted(settings, key=lambda setting: (_lag(setting), setting.policy)))


def _lag(setting: Setting) -> float:
    """For sorting: a setting that wrote nothing comes last."""
    lag = setting.mean("AL_hyp")
    return math.inf if math.isnan(lag) else lag
