"""Digests of users' code, by which a stored model or result knows whether that code has changed."""

import ast
import importlib.util
import inspect
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, ModuleType

from mmsimt_common.files import digest


def class_digest(kind: type) -> str:
    """Of the class, all else in its module that it uses, and the user's modules that those import.

    Comments, docstrings, layout and unrelated classes in the same file do not count.
    """
    module = sys.modules.get(kind.__module__)
    statements = _statements(module)
    if module is None or not any(kind.__name__ in _names_bound(each) for each in statements):
        return digest([_compiled(each) for each in kind.__mro__ if each.__module__ == kind.__module__])  # a notebook's
    used = _used_by(kind.__name__, statements)
    others = [_statements(each) for each in _own_modules(module, used)]
    return digest([[ast.unparse(each) for each in part] for part in (used, *others)])


def _statements(module: ModuleType | None) -> list[ast.stmt]:
    file = _file(module)
    if file is None or file.suffix != ".py":
        return []
    tree = ast.parse(file.read_bytes())
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node) is not None:
            node.body = node.body[1:]
    return [single for statement in tree.body for single in _one_name_each(statement)]


def _one_name_each(statement: ast.stmt) -> list[ast.stmt]:
    if isinstance(statement, ast.ImportFrom):
        return [ast.ImportFrom(statement.module, [name], statement.level) for name in statement.names]
    return [statement]


def _used_by(name: str, statements: list[ast.stmt]) -> list[ast.stmt]:
    wanted, used = {name, "*"}, []
    while new := [each for each in statements if each not in used and wanted & _names_bound(each)]:
        used += new
        wanted |= {node.id for each in new for node in ast.walk(each) if isinstance(node, ast.Name)}
    return [each for each in statements if each in used]


def _names_bound(statement: ast.AST) -> set[str]:
    """The module's names that a statement sets, or whose items or attributes it sets."""
    if isinstance(statement, ast.ClassDef | ast.FunctionDef):
        return {statement.name}
    if isinstance(statement, ast.alias):
        return {(statement.asname or statement.name).partition(".")[0]}
    if isinstance(getattr(statement, "ctx", None), ast.Store):
        return {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)}
    return {name for child in ast.iter_child_nodes(statement) for name in _names_bound(child)}


def _own_modules(start: ModuleType, used: list[ast.stmt]) -> list[ModuleType]:
    """Those that `used` imports, and that they import in turn, but for libraries."""
    modules = [start]
    for module in modules:  # it grows by what each one imports
        for name in _imported_names(module, used if module is start else _statements(module)):
            other = sys.modules.get(name)
            if other and other not in modules and (_top(other) == _top(module) or not _is_library(other)):
                modules.append(other)
    return modules[1:]


def _imported_names(module: ModuleType, statements: list[ast.stmt]) -> Iterator[str]:
    """From the source, since `from settings import LIMIT` leaves no trace of `settings` in the module."""
    for node in (node for statement in statements for node in ast.walk(statement)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parent = importlib.util.resolve_name("." * node.level + (node.module or ""), module.__package__)
            yield from (parent, *(f"{parent}.{alias.name}" for alias in node.names))


def _compiled(kind: type) -> list[object]:
    def of_code(code: CodeType) -> object:
        constants = [of_code(each) if isinstance(each, CodeType) else repr(each) for each in code.co_consts]
        return [code.co_code.hex(), code.co_names, constants]

    return [of_code(member.__code__) for member in vars(kind).values() if inspect.isfunction(member)]


def _is_library(module: ModuleType) -> bool:
    file = _file(module)
    installed = [sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")]
    return file is None or _top(module).startswith("mmsimt") or any(map(file.is_relative_to, installed))


def _top(module: ModuleType) -> str:
    return module.__name__.partition(".")[0]


def _file(module: ModuleType | None) -> Path | None:
    name = vars(module).get("__file__") if module else None
    return Path(name) if name and Path(name).is_file() else None
