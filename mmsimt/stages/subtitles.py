"""SRT and WebVTT. A sentence is shown while it is spoken, not when its translation was ready."""

import html
import math
import textwrap
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from mmsimt.stages.base import Stretch

LINE = 42  # characters
LAST_WORD = 1000  # milliseconds, for which a sentence stays after its last word has begun
SHORTEST = 200


class Cue(NamedTuple):
    start: int
    end: int
    lines: list[str]


def subtitles(sentences: Iterable[Stretch], separator: str, vtt: bool) -> Iterator[str]:
    """The file, a cue at a time."""
    if vtt:
        yield "WEBVTT\n\n"
    for number, cue in enumerate(cues(sentences, separator), 1):
        text = "\n".join(cue.lines)
        # SRT has no escapes, so what a player would take for markup is replaced by its look-alike.
        text = html.escape(text, quote=False) if vtt else text.translate(str.maketrans("<>{}", "‹›()"))
        times = " --> ".join(_time(each, "." if vtt else ",") for each in (cue.start, cue.end))
        yield f"{number}\n{times}\n{text}\n\n"


def cues(sentences: Iterable[Stretch], separator: str) -> Iterator[Cue]:
    """Of two lines at most. A sentence's cues share its time by their length."""
    earliest, before = 0, None
    try:
        for sentence in sentences:
            if not (lines := textwrap.wrap(separator.join(sentence.words), LINE)):
                continue
            start, count = max(earliest, sentence.spoken[0]), math.ceil(len(lines) / 2)
            pace = max(sentence.spoken[-1] + LAST_WORD - start, count * SHORTEST) / sum(map(len, lines))
            for first in range(0, len(lines), 2):
                if before:
                    yield before._replace(end=min(before.end, start))
                own = lines[first : first + 2]
                before = Cue(start, start + max(SHORTEST, round(pace * sum(map(len, own)))), own)
                earliest, start = start + SHORTEST, before.end
    except (ValueError, KeyboardInterrupt):  # the recording broke off
        yield from filter(None, [before])
        raise
    yield from filter(None, [before])


def _time(milliseconds: int, point: str) -> str:
    seconds, rest = divmod(milliseconds, 1000)
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{point}{rest:03}"
