"""Prints docs/api.md, from the docstrings of the public Python names."""

import inspect
from typing import Any

import mmsimt
from mmsimt.decoding.sentence import Translation
from mmsimt.decoding.stream import Stream, TimedWord
from mmsimt.stages.base import Stretch

PUBLIC: dict[Any, tuple[str, ...]] = {
    mmsimt.Translator: ("load", "translate", "sweep", "stream", "score", "detect", "then"),
    Translation: (),
    Stream: ("push", "close"),
    TimedWord: (),
    mmsimt.Recognizer: ("load",),
    mmsimt.Cascade: ("__init__", "push", "translate"),
    Stretch: (),
    mmsimt.run: (),
    mmsimt.Run: ("__init__", "results", "translator", "report"),
    mmsimt.UserError: (),
}
HEADING = """# Python reference

`scripts/api_reference.py` makes this page from the docstrings. [Python](python.md) has examples, and
[plug-ins](plugins.md) the classes that you extend.
"""


def entry(title: str, thing: Any, level: int) -> str:
    if inspect.isroutine(thing):
        parameters = inspect.signature(thing).parameters
        plain = [each.replace(annotation=each.empty) for name, each in parameters.items() if name != "self"]
        title += f"({', '.join(map(str, plain))})"
    return f"{'#' * level} `{title}`\n\n{inspect.getdoc(thing)}\n"


def reference() -> str:
    entries = [HEADING]
    for thing, members in PUBLIC.items():
        name = thing.__name__
        entries.append(entry(f"mmsimt.{name}" if name in mmsimt.__all__ else name, thing, 2))
        entries += [entry(f"{name}.{each}".removesuffix(".__init__"), getattr(thing, each), 3) for each in members]
    return "\n".join(entries)


if __name__ == "__main__":
    print(reference(), end="")
