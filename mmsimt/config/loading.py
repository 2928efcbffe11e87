"""YAML files and KEY=VALUE overrides in, a validated experiment out."""

import os
from collections.abc import Hashable, Iterable, Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml

from mmsimt.config.resolving import resolve
from mmsimt.config.schema import Experiment
from mmsimt.config.trees import Merged, Tree, nested
from mmsimt_common.errors import UserError, unknown
from mmsimt_common.lines import read_raw_lines
from mmsimt_common.plugins import allow, import_path

SHIPPED = Path(str(files("mmsimt_configs")))
MAX_CONFIG_CHARACTERS = 200_000
HERE = "{config}"  # in a value, the folder of the config file that holds it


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
        return {key if str(key) in seen else Merged(key): value for key, value in mapping.items()}


def load_experiment(
    config: str | Path,
    overrides: Sequence[str] | Mapping[str, Any] = (),
    only: Sequence[str] = (),
    plugins: str | Iterable[str] = (),
) -> Experiment:
    """`only` keeps those systems, and the ones that they need. `plugins` are modules that its models may use."""
    if isinstance(overrides, Mapping):
        changes = [nested(key, _plain(value)) for key, value in overrides.items()]
    else:
        changes = [_parse_override(each) for each in ([overrides] if isinstance(overrides, str) else overrides)]
    layers = [*_read(_find(Path(config)), ()), *changes]
    try:
        return resolve(layers, only, allow(plugins))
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
    for holder in (tree, *_mappings_in(tree.get("systems"))):
        _fill_in_folder(holder, path.resolve().parent)
    base = tree.pop("base", None)
    return [*(_read(_find(Path(str(base)), path.parent), (*variants, path.resolve())) if base else ()), tree]


def _fill_in_folder(holder: Tree, folder: Path) -> None:
    """Replaces HERE in the paths of a config's shared sections, or of one system's own."""
    data, features = holder.get("data"), holder.get("features")
    test_sets = _mappings_in(data.get("test_sets")) if isinstance(data, dict) else []
    places = [(data, "root"), (features, "file"), (features, "images"), *((each, "pictures") for each in test_sets)]
    for values, key in places:
        if isinstance(values, dict) and isinstance(values.get(key), str):
            values[key] = values[key].replace(HERE, str(folder))


def _mappings_in(tree: Any) -> list[Tree]:
    return [each for each in tree.values() if isinstance(each, dict)] if isinstance(tree, dict) else []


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


def _plain(value: Any) -> Any:
    """A value from Python as a config file would hold it."""
    if isinstance(value, Mapping):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if isinstance(value, type):
        return import_path(value)
    return os.fspath(value) if isinstance(value, os.PathLike) else value
