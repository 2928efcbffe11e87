"""Configs as nested dictionaries, before they are validated or after they are dumped."""

from collections.abc import Iterator
from typing import Any

Tree = dict[str, Any]


class Merged(str):
    """A key that came in through YAML's `<<`."""


def merge(base: Any, changes: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {key: merge(base.get(key), value) for key, value in changes.items()}


def nested(key: str, value: Any) -> Tree:
    """`a.b` gives {a: {b: value}}."""
    for part in reversed(key.split(".")):
        value = {part: value}
    return value


def leaves(tree: Any, key: str = "") -> Iterator[str]:
    """The dotted key of each value."""
    if isinstance(tree, dict) and (tree or not key):
        for name, value in tree.items():
            yield from leaves(value, f"{key}.{name}" if key else str(name))
    else:
        yield key


def changes(old: Any, new: Any, key: str = "") -> Iterator[tuple[str, Any, Any]]:
    """Each key whose value differs, with both values."""
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old | new:
            yield from changes(old.get(name), new.get(name), f"{key}.{name}" if key else name)
    elif old != new:
        yield key, old, new


def differences(old: Any, new: Any, key: str = "") -> list[str]:
    return [f"{name} was {before!r} and is now {after!r}" for name, before, after in changes(old, new, key)]
