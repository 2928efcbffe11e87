"""Finds the class behind a name: built in, installed as an entry point, or given by its import path."""

import functools
import importlib
import re
import sys
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from types import ModuleType
from typing import Any

from mmsimt_common.errors import UserError, unknown

_IMPORT_PATH = re.compile(r"[^\W\d]\w*(\.[^\W\d]\w*)+")


class NotAllowed(UserError):
    """Something that the user did not write names code that the user has not allowed."""


@dataclass(frozen=True)
class Registry:
    """The names of one kind of part. Nothing is imported until a class is asked for."""

    kind: str
    group: str  # of its entry points
    base: str  # the import path of the class that every part of this kind extends
    built_in: Mapping[str, str]  # each name's import path

    @property
    def names(self) -> dict[str, str]:
        """The built-in and the installed ones. A package cannot take a built-in name."""
        names = dict(self.built_in)
        for entry in _entry_points(tuple(sys.path)):
            if entry.group == self.group:
                names.setdefault(entry.name, f"{entry.module}.{entry.attr}")
        return names

    def path_of(self, name: str) -> str:
        """Refuses a name that stands for nothing."""
        if name in self.built_in:
            return self.built_in[name]
        if name in self.names:
            return self.names[name]
        if not _IMPORT_PATH.fullmatch(name):
            known = unknown(self.kind, name, self.names)
            raise UserError(f"{known}. A plug-in's name needs its package installed; or give its import path")
        return name

    def find(self, name: str) -> Any:
        """This runs the module's code, so a name from anyone but the user must pass `check_allowed` first."""
        path = self.path_of(name)
        found = _import_class(path, f"the {self.kind} {name!r}")
        if not (isinstance(found, type) and issubclass(found, _import_class(self.base, self.base))):
            raise UserError(f"{path} is not a subclass of {self.base}")
        return found

    def name_of(self, part: type | str) -> str:
        """The name that a class is stored under."""
        if isinstance(part, str):
            return part
        path = import_path(part)
        return next((name for name, own in self.built_in.items() if own == path), path)

    def check_allowed(self, name: str, plugins: Collection[str], owner: object) -> None:
        """`owner` is what holds the name, such as a model's folder. `plugins` are the modules that the user named."""
        if name in self.built_in:
            return
        try:
            path = self.path_of(name)
        except UserError as error:
            raise NotAllowed(f"{owner}: {error}") from None
        module = module_of(path)
        if module in plugins or path in self.names.values():
            return
        packages = {*plugins, *_installed_packages()}
        if any(f"{module}.".startswith(f"{each}.") for each in packages) and "__main__" not in module.split("."):
            return
        raise NotAllowed(
            f"{owner} needs the {self.kind} {name}, which is code of a plug-in. If you trust it, install its package, "
            f"or allow it with --plugin {module} (in Python, plugins=[{module!r}])."
        )


def allow(plugins: str | Iterable[str]) -> frozenset[str]:
    """Imports the modules that the user has named, so that a mistake in one is reported as such."""
    modules = [plugins] if isinstance(plugins, str) else list(plugins)
    for module in modules:
        if module.endswith(".py") or "/" in module:
            raise UserError(f"Name the plug-in {module} as a module, as in an import, and not as a file")
        if module not in sys.modules:
            import_module(module, f"the plug-in {module!r}")
    return frozenset(modules)


def import_path(part: type) -> str:
    if "." in part.__qualname__:
        raise UserError(f"{part.__qualname__} must be defined at the top of its module, so that it can be found again")
    return f"{part.__module__}.{part.__qualname__}"


def module_of(path: str) -> str:
    return path.rpartition(".")[0]


def modules_named(names: Collection[str]) -> set[str]:
    """The modules of those names that are import paths."""
    return {module_of(name) for name in names if _IMPORT_PATH.fullmatch(name)}


def import_module(name: str, wanted_for: str) -> ModuleType:
    if name.partition(".")[0] not in sys.modules and (folder := str(Path.cwd())) not in sys.path:
        sys.path.append(folder)  # an installed command does not look in the working folder by itself
    try:
        return importlib.import_module(name)
    except (ImportError, SyntaxError, ValueError, TypeError) as error:
        raise UserError(f"Cannot import {wanted_for}: {error}") from error


def _import_class(path: str, wanted_for: str) -> Any:
    module, _, name = path.rpartition(".")
    members = vars(sys.modules.get(module) or import_module(module, wanted_for))
    if name not in members:
        classes = [key for key, value in members.items() if isinstance(value, type) and value.__module__ == module]
        raise UserError(f"Cannot import {wanted_for}. {unknown(f'class of {module}', name, classes)}")
    return members[name]


@functools.lru_cache(maxsize=4)
def _entry_points(_searched: tuple[str, ...]) -> list[metadata.EntryPoint]:
    every = (entry for package in metadata.distributions() for entry in package.entry_points)
    return [entry for entry in every if entry.group.startswith("mmsimt.")]


def _installed_packages() -> set[str]:
    """Those that offer a plug-in of any kind."""
    return {entry.module.partition(".")[0] for entry in _entry_points(tuple(sys.path))}
