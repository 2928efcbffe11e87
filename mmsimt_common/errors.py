"""The error for mistakes that the user can put right."""

import difflib
from collections.abc import Iterable


class UserError(ValueError):
    """Commands print this as one line, with no traceback. The message names the file, line or key."""


def missing_extra(what: str, extra: str) -> UserError:
    return UserError(f"{what} needs an extra. In a clone of mmsimt: pip install '.[{extra}]'")


def unknown(kind: str, name: str, valid: Iterable[str]) -> UserError:
    """An error for a mistyped name, with the nearest valid one and the full list."""
    names = list(valid)
    hint = "".join(f" Did you mean {match!r}?" for match in difflib.get_close_matches(name, names, n=1))
    return UserError(f"Unknown {kind} {name!r}.{hint} Valid names: {', '.join(names) or 'none'}")
