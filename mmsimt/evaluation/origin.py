"""What a result was made from, by content."""

import ast
import functools
import importlib.util
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import ModuleType

from pydantic import BaseModel

from mmsimt_features.files import checksum, digest
from mmsimt_features.lines import clean

DECODING_CODE = ("data", "decoding", "models", "policies")


class Origin(BaseModel, frozen=True):
    """None stands for what is not known, as of another toolkit's log."""

    sentences: str  # the sources and references, in order
    model: str | None = None  # its weights
    pictures: str | None = None  # each sentence's features
    pictured: str | None = None  # for each sentence, 1 if it had a picture and else 0
    settings: str | None = None  # the rest of the model, and how text was read and scored
    code: str | None = None  # of the decoder and the policy

    def conflict(self, other: "Origin") -> str | None:
        """Why the two cannot lie on one curve."""
        reasons = {"model": "model", "sentences": "test set", "pictures": "set of pictures", "settings": "set-up"}
        for key, reason in reasons.items():
            if None not in (ours := getattr(self, key), theirs := getattr(other, key)) and ours != theirs:
                return reason
        return None


def fingerprint(sentences: Iterable[tuple[str, str | None]]) -> str:
    return digest([(clean(source), reference and clean(reference)) for source, reference in sentences])


def code_digest(policy: object) -> str:
    """Of the decoder's source, and of the policy's module with all of the user's that it imports."""
    files = {file for module in _own_modules(sys.modules.get(type(policy).__module__)) if (file := _file(module))}
    return digest([_decoder_digest(), sorted(map(checksum, files))])


@functools.cache
def _decoder_digest() -> str:
    package = Path(__file__).parents[1]
    return digest([checksum(path) for name in DECODING_CODE for path in sorted((package / name).rglob("*.py"))])


def _own_modules(start: ModuleType | None) -> list[ModuleType]:
    modules = [start] if start and _top(start) != "mmsimt" else []
    for module in modules:  # it grows by what each one imports
        for name in _imported_names(module):
            used = sys.modules.get(name)
            if used and used not in modules and (_top(used) == _top(module) or not _is_library(used)):
                modules.append(used)
    return modules


def _imported_names(module: ModuleType) -> Iterator[str]:
    """From its source, since `from settings import LIMIT` leaves no trace of `settings` in the module."""
    file = _file(module)
    for node in ast.walk(ast.parse(file.read_bytes())) if file and file.suffix == ".py" else ():
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parent = importlib.util.resolve_name("." * node.level + (node.module or ""), module.__package__)
            yield from (parent, *(f"{parent}.{alias.name}" for alias in node.names))


def _is_library(module: ModuleType) -> bool:
    file = _file(module)
    installed = [sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")]
    return file is None or _top(module).startswith("mmsimt") or any(map(file.is_relative_to, installed))


def _top(module: ModuleType) -> str:
    return module.__name__.partition(".")[0]


def _file(module: ModuleType) -> Path | None:
    name = vars(module).get("__file__")
    return Path(name) if name and Path(name).is_file() else None
