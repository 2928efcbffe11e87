"""YAML files and KEY=VALUE overrides in, a validated experiment out."""

from collections.abc import Hashable, Iterator, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel

from mmsimt.config.card import read_card
from mmsimt.config.folders import find_model
from mmsimt.config.ignored import why_ignored
from mmsimt.config.schema import DataConfig, Experiment, FeaturesConfig, ModelConfig, System, TrainingConfig, validate
from mmsimt.config.trees import Tree, leaves, merge, nested
from mmsimt_features.errors import UserError, unknown
from mmsimt_features.lines import read_raw_lines
from mmsimt_features.record import IMPORTED

SHIPPED = Path(str(files("mmsimt_configs")))
MAX_CONFIG_CHARACTERS = 200_000
HERE = "{config}"  # in a value, the folder of the config file that holds it
SHARED_SECTIONS: dict[str, type[BaseModel]] = {
    "data": DataConfig,
    "features": FeaturesConfig,
    "model": ModelConfig,
    "training": TrainingConfig,
}


class _Merged(str):
    """A key that came in through `<<`."""


class _Loader(yaml.SafeLoader):
    """Leaves scalars as strings for the schema to convert, so `1e-3` is a number and the language `no` is not False."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"the key {key.value!r} is repeated", problem_mark=key.start_mark)
            seen.add(str(key.value))
        mapping = super().construct_mapping(node, deep)
        return {key if str(key) in seen else _Merged(key): value for key, value in mapping.items()}


def load_experiment(config: str | Path, overrides: Sequence[str] = (), only: Sequence[str] = ()) -> Experiment:
    """`only` keeps those systems, and the ones that they need."""
    layers = [*_read(_find(Path(config)), ()), *map(_parse_override, overrides)]
    try:
        return _resolve(layers, only)
    except UserError as error:
        raise UserError(f"{config}: {error}") from None


def read_yaml(path: Path) -> Any:
    return _parse("\n".join(read_raw_lines(path)), str(path))


def _find(path: Path, folder: Path = Path()) -> Path:
    """A file, or a shipped config by the name that it has in a checkout."""
    for candidate in (folder / path, SHIPPED.joinpath(*path.parts[path.parts[:1] == ("configs",) :])):
        if candidate.is_file():
            return candidate
    shipped = sorted(f"configs/{config.relative_to(SHIPPED)}" for config in SHIPPED.rglob("*.yaml"))
    raise unknown("config file", str(folder / path), shipped)


def _read(path: Path, variants: tuple[Path, ...]) -> list[Tree]:
    """The file's bases, and then the file."""
    if path.resolve() in variants:
        raise UserError(f"{path} is its own base")
    tree = read_yaml(path)
    if not isinstance(tree, dict):
        raise UserError(f"{path}: a config must be a mapping of keys to values")
    for section, key in (("data", "root"), ("features", "file"), ("features", "images")):
        if isinstance(values := tree.get(section), dict) and isinstance(values.get(key), str):
            values[key] = values[key].replace(HERE, str(path.resolve().parent))
    base = tree.pop("base", None)
    return [*(_read(_find(Path(str(base)), path.parent), (*variants, path.resolve())) if base else ()), tree]


def _parse(text: str, name: str) -> Any:
    if len(text) > MAX_CONFIG_CHARACTERS:
        raise UserError(f"{name}: longer than the limit of {MAX_CONFIG_CHARACTERS:,} characters for a config")
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise UserError(f"{name}, line {line}: {error.problem}") from None
    except (yaml.YAMLError, RecursionError):
        raise UserError(f"{name}: not a YAML config") from None


def _parse_override(override: str) -> Tree:
    key, equals, text = override.partition("=")
    if not equals or not key:
        raise UserError(f"The override {override!r} must look like KEY=VALUE, as in training.epochs=5")
    return nested(key, _parse(text, f"The override of {key}"))


def _resolve(layers: list[Tree], only: Sequence[str]) -> Experiment:
    """Lays each system's own keys over the shared sections, or over those of the system that it starts from."""
    tree: Tree = {}
    for layer in layers:
        tree = merge(tree, layer)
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

    def resolve(name: str, children: tuple[str, ...] = ()) -> tuple[Tree, Tree]:
        """The defaults that a model outside the config gives the system, and the keys that the config gives it."""
        if name in children:
            raise UserError(f"systems.{name}.init: the system starts from itself")
        parent = str(own[name].get("init"))
        defaults, start = resolve(parent, (*children, name)) if parent in own else (_of_model(own[name]), shared)
        inherited = {section: start[section] for section in ("data", "features", "model")}
        return defaults, merge(shared | inherited, own[name])

    systems: dict[str, System] = {}
    given, ignored = {}, {}
    wanted = list(only or own)
    for name in wanted:  # it grows by each system's parents
        if name not in own:
            raise unknown("system", name, own)
        defaults, keys = resolve(name)
        if "detector" in (keys["features"] or {}):  # the model's size and regions are those of its own detector
            defaults.pop("features", None)
        system = systems[name] = validate(System, merge(defaults, keys), f"systems.{name}")
        _check_pictures(name, system, defaults)
        given[name] = sorted(leaves(keys))
        for key in _own_options(layers, name):
            if reason := why_ignored(key, system.training):
                ignored[name] = f"systems.{name}.{reason}"
        wanted += [parent for parent in system.parents if parent in own and parent not in wanted]
    experiment = validate(Experiment, tree | {"systems": {name: systems[name] for name in own if name in systems}})
    labels = [label for name, system in systems.items() for label in system.curves or [name]]
    if only and experiment.report.baseline not in labels:
        experiment = experiment.model_copy(update={"report": experiment.report.model_copy(update={"baseline": None})})
    return experiment.with_notes(given, ignored)


def _of_model(system: Tree) -> Tree:
    """The settings of the MODEL that `init` names. One that is missing is reported only if training needs it."""
    try:
        card = read_card(find_model(str(system["init"]))[0])
    except (KeyError, UserError):
        return {}
    defaults = {"model": card.model.model_dump(), "data": {"tokenized": card.tokenized, "unit": card.unit}}
    if (detector := card.detector) and not detector.name.startswith(IMPORTED):
        settings: Tree = {key: detector.settings[key] for key in ("size", "regions") if key in detector.settings}
        defaults["features"] = {"detector": detector.name, **settings}
    return defaults


def _check_pictures(name: str, system: System, defaults: Tree) -> None:
    """A model whose picture is optional can go on learning from text alone."""
    inherited = system.model.fusion == defaults.get("model", {}).get("fusion")
    optional = inherited and not system.model.needs_image and not system.data.only_with_images
    if system.wants_pictures and not system.uses_features and not optional:
        raise UserError(f"systems.{name}: needs images: set features.images=FOLDER or features.file=FILE.h5")


def _own_options(layers: list[Tree], name: str) -> Iterator[str]:
    """The training keys that are set on this system, but for those of a base whose objective was then changed."""
    for layer in reversed(layers):
        system = layer["systems"].get(name) if isinstance(layer.get("systems"), dict) else None
        keys = {key: value for key, value in (system or {}).items() if not isinstance(key, _Merged)}
        training = keys.get("training") or {}
        yield from leaves({key: value for key, value in training.items() if not isinstance(key, _Merged)})
        if "objective" in training or "objective" in (layer.get("training") or {}):
            return
