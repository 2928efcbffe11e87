"""From a config's layers to its systems, each with all that it inherits."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

from pydantic import BaseModel

from mmsimt.config.card import read_card
from mmsimt.config.checks import check_names, modules_in, modules_used, settle_parts
from mmsimt.config.folders import find_model, is_pretrained
from mmsimt.config.ignored import why_ignored
from mmsimt.config.options import validate
from mmsimt.config.schema import (
    PRETRAINED,
    DataConfig,
    Experiment,
    FeaturesConfig,
    ModelConfig,
    SystemConfig,
    TrainingConfig,
)
from mmsimt.config.trees import Merged, Tree, leaves, merge
from mmsimt_common.errors import UserError, unknown
from mmsimt_common.plugins import NotAllowed
from mmsimt_features.detectors.spec import check_allowed
from mmsimt_features.record import IMPORTED

SHARED_SECTIONS: dict[str, type[BaseModel]] = {
    "data": DataConfig,
    "features": FeaturesConfig,
    "model": ModelConfig,
    "training": TrainingConfig,
}
# Options belong to the part that they were given for, and are not handed on to one that takes its place.
OPTIONS_OF_PARTS = (
    ("model", "architecture", "options"),
    ("model", "fusion", "fusion_options"),
    ("training", "objective", "options"),
    ("training", "objective", "head_options"),
)


def resolve(layers: list[Tree], only: Sequence[str], plugins: Collection[str]) -> Experiment:
    """Lays each system's own keys over the shared sections, or over those of the system that it starts from."""
    tree: Tree = {}
    for layer in layers:
        tree = merge(tree, layer)
    allowed = {*plugins, *modules_in(tree)}
    shared, own = _take_sections(tree)
    systems: dict[str, SystemConfig] = {}
    given, ignored, inherited_fusions = {}, {}, {}
    wanted = list(only or own)
    for name in wanted:  # it grows by each system's parents
        if name not in own:
            raise unknown("system", name, own)
        defaults, keys = _keys_of(name, own, shared, allowed)
        if "detector" in (keys["features"] or {}):  # the model's size and regions are those of its own detector
            defaults.pop("features", None)
        system = systems[name] = validate(SystemConfig, _lay_over(defaults, keys), f"systems.{name}")
        with _of_system(name):
            check_names(system.model, system.training)
        given[name], inherited_fusions[name] = sorted(leaves(keys)), defaults.get("model", {}).get("fusion")
        for key in _own_options(layers, name):
            if reason := why_ignored(key, system.training):
                ignored[name] = f"systems.{name}.{reason}"
        wanted += [parent for parent in system.parents if parent in own and parent not in wanted]
    experiment = validate(Experiment, tree | {"systems": {name: systems[name] for name in own if name in systems}})
    for name, system in experiment.systems.items():
        with _of_system(name):
            experiment.systems[name] = settle_parts(system, inherited_fusions[name])
            allowed |= modules_used(system)
    labels = [label for name, system in systems.items() for label in system.labels(name)]
    if only and experiment.report.baseline not in labels:
        experiment = experiment.model_copy(update={"report": experiment.report.model_copy(update={"baseline": None})})
    return experiment.with_notes(given, ignored, allowed)


@contextmanager
def _of_system(name: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"systems.{name}: {error}") from None


def _take_sections(tree: Tree) -> tuple[Tree, dict[str, Tree]]:
    """Takes the shared sections, and each system's own keys, out of the tree."""
    for key in tree:
        if key not in (valid := [*SHARED_SECTIONS, *Experiment.model_fields, "base"]):
            raise unknown("key", str(key), valid)
    shared = {name: tree.pop(name, None) or {} for name in SHARED_SECTIONS}
    for name, kind in SHARED_SECTIONS.items():
        validate(kind, shared[name], name)
    listed = tree.pop("systems", None)
    own = {name: keys for name, keys in listed.items() if keys is not None} if isinstance(listed, dict) else {}
    if not own or not all(isinstance(keys, dict) for keys in own.values()):
        raise UserError("systems: must map at least one name to that system's own keys, as in `systems: {mine: {}}`")
    return shared, own


def _keys_of(
    name: str, own: dict[str, Tree], shared: Tree, plugins: Collection[str], children: tuple[str, ...] = ()
) -> tuple[Tree, Tree]:
    """The defaults that a model outside the config gives the system, and the keys that the config gives it."""
    if name in children:
        raise UserError(f"systems.{name}.init: the system starts from itself")
    parent = str(own[name].get("init"))
    if parent in own:
        defaults, start = _keys_of(parent, own, shared, plugins, (*children, name))
    else:
        defaults, start = _of_model(own[name], plugins), shared
    inherited = {section: start[section] for section in ("data", "features", "model")}
    return defaults, _lay_over(shared | inherited, own[name])


def _lay_over(below: Tree, above: Tree) -> Tree:
    for section, part, options in OPTIONS_OF_PARTS:
        old, new = below.get(section), above.get(section)
        if isinstance(old, dict) and isinstance(new, dict) and part in old and new.get(part, old[part]) != old[part]:
            below = below | {section: {key: value for key, value in old.items() if key != options}}
    return merge(below, above)


def _of_model(system: Tree, plugins: Collection[str]) -> Tree:
    """The settings of the MODEL that `init` names. One that is missing is reported only if training needs it."""
    if is_pretrained(system.get("init") or ""):
        return {"model": {"architecture": PRETRAINED}}
    try:
        card = read_card(find_model(str(system["init"]))[0], plugins)
    except NotAllowed:
        raise
    except (KeyError, UserError):
        return {}
    defaults = {"model": card.model.model_dump(), "data": {"tokenized": card.tokenized, "unit": card.unit}}
    if (detector := card.detector) and not detector.name.startswith(IMPORTED):
        check_allowed(detector, plugins, system["init"])
        settings: Tree = {key: detector.settings[key] for key in ("size", "regions") if key in detector.settings}
        defaults["features"] = {"detector": detector.name, **settings}
    return defaults


def _own_options(layers: list[Tree], name: str) -> Iterator[str]:
    """The training keys that are set on this system, but for those of a base whose objective was then changed."""
    for layer in reversed(layers):
        system = layer["systems"].get(name) if isinstance(layer.get("systems"), dict) else None
        keys = {key: value for key, value in (system or {}).items() if not isinstance(key, Merged)}
        training = keys.get("training") or {}
        yield from leaves({key: value for key, value in training.items() if not isinstance(key, Merged)})
        if "objective" in training or "objective" in (layer.get("training") or {}):
            return
