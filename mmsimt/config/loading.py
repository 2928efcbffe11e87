"""YAML files and KEY=VALUE overrides in, a validated experiment out."""

from collections.abc import Hashable, Iterator, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from mmsimt.config.schema import DataConfig, Experiment, FeaturesConfig, ModelConfig, System, TrainingConfig
from mmsimt_features.errors import UserError, unknown
from mmsimt_features.lines import read_raw_lines

Tree = dict[str, Any]
Parsed = TypeVar("Parsed", bound=BaseModel)

SHIPPED = Path(str(files("mmsimt_configs")))
MAX_CONFIG_CHARACTERS = 200_000
SHARED_SECTIONS: dict[str, type[BaseModel]] = {
    "data": DataConfig,
    "features": FeaturesConfig,
    "model": ModelConfig,
    "training": TrainingConfig,
}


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
        return super().construct_mapping(node, deep)


def load_experiment(config: str | Path, overrides: Sequence[str] = (), only: Sequence[str] = ()) -> Experiment:
    """`only` keeps those systems, and the ones that they need."""
    tree = _read(_find(Path(config)), ())
    for override in overrides:
        tree = _merge(tree, _parse_override(override))
    try:
        return _resolve(tree, only)
    except UserError as error:
        raise UserError(f"{config}: {error}") from None


def validate(kind: type[Parsed], values: Any, where: str = "") -> Parsed:
    """Raises a one-line error that names the first wrong key."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(str(part) for part in (where, *first["loc"]) if part != "")
        given = f" (got {first['input']!r})" if isinstance(first["input"], str) else ""
        message = first["msg"].removeprefix("Value error, ") + given
        raise UserError(f"{key}: {message}" if key else message) from None


def differences(old: Any, new: Any, key: str = "") -> Iterator[str]:
    """Each key whose value differs between two dumped configs."""
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old | new:
            yield from differences(old.get(name), new.get(name), f"{key}.{name}" if key else name)
    elif old != new:
        yield f"{key} was {old!r} and is now {new!r}"


def _find(path: Path, folder: Path = Path()) -> Path:
    """A file, or a shipped config by the name that it has in a checkout."""
    for candidate in (folder / path, SHIPPED.joinpath(*path.parts[path.parts[:1] == ("configs",) :])):
        if candidate.is_file():
            return candidate
    shipped = sorted(f"configs/{config.relative_to(SHIPPED)}" for config in SHIPPED.rglob("*.yaml"))
    raise unknown("config file", str(folder / path), shipped)


def _read(path: Path, variants: tuple[Path, ...]) -> Tree:
    if path.resolve() in variants:
        raise UserError(f"{path} is its own base")
    tree = _parse("\n".join(read_raw_lines(path)), str(path))
    if not isinstance(tree, dict):
        raise UserError(f"{path}: a config must be a mapping of keys to values")
    if base := tree.pop("base", None):
        return _merge(_read(_find(Path(str(base)), path.parent), (*variants, path.resolve())), tree)
    return tree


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
    value = _parse(text, f"The override of {key}")
    for part in reversed(key.split(".")):
        value = {part: value}
    return value


def _merge(base: Any, changes: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {key: _merge(base.get(key), value) for key, value in changes.items()}


def _resolve(tree: Tree, only: Sequence[str]) -> Experiment:
    """Lays each system's own keys over the shared sections, or over those of the system that it starts from."""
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

    def merged(name: str, children: tuple[str, ...] = ()) -> Tree:
        if name in children:
            raise UserError(f"systems.{name}.init: the system starts from itself")
        parent = str(own[name].get("init"))
        start = merged(parent, (*children, name)) if parent in own else shared
        inherited = {section: start[section] for section in ("data", "features", "model")}
        return _merge(shared | inherited, own[name])

    systems: dict[str, System] = {}
    wanted = list(only or own)
    for name in wanted:  # it grows by each system's parents
        if name not in own:
            raise unknown("system", name, own)
        systems[name] = validate(System, merged(name), f"systems.{name}")
        wanted += [parent for parent in systems[name].parents if parent in own and parent not in wanted]
    experiment = validate(Experiment, tree | {"systems": {name: systems[name] for name in own if name in systems}})
    labels = [label for name, system in systems.items() for label in system.curves or [name]]
    if only and experiment.report.baseline not in labels:
        return experiment.model_copy(update={"report": experiment.report.model_copy(update={"baseline": None})})
    return experiment
