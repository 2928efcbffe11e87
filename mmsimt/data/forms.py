"""Tells ordinary text from the benchmark's tokenised form, since either gives wrong scores as the other."""

import itertools
import re
from collections.abc import Iterable
from typing import Literal

from mmsimt_common.errors import UserError

LINES_LOOKED_AT = 2000

Form = Literal["raw", "tokenized"]

_TOKENIZED = re.compile(r" [.,](?: |$)|&(?:apos|quot);")
_ATTACHED = re.compile(r"[^\W\d]{2}[.!?,]$|\w, ")


def form_of(lines: Iterable[str], name: object) -> Form | None:
    """None if the text could be either. Text that was cut into subwords is refused."""
    sample = list(itertools.islice(filter(None, lines), LINES_LOOKED_AT))
    if 10 * sum(bool(re.search(r"\w@@ \S", line)) for line in sample) > len(sample):
        raise UserError(f"{name} is cut into subwords with @@ marks. Join them first: sed 's/@@ //g'")
    raw = [line != line.lower() or bool(_ATTACHED.search(line)) for line in sample]
    tokenized = [not is_raw and bool(_TOKENIZED.search(line)) for line, is_raw in zip(sample, raw, strict=True)]
    if 2 * sum(raw) > len(sample):
        return "raw"
    return "tokenized" if 2 * sum(tokenized) > len(sample) else None


def describe(form: Form) -> str:
    return (
        "lower-cased and tokenised" if form == "tokenized" else "ordinary text, with capitals or attached punctuation"
    )
