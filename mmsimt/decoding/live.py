"""Text from a pipe or a terminal, translated as it arrives."""

import io
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from mmsimt.decoding.stream import Stream
from mmsimt_common.ahead import read_ahead
from mmsimt_common.errors import UserError
from mmsimt_common.lines import MAX_LINE_BYTES, clean, decode_lines

NAME = "standard input"
BLOCK_BYTES = 1 << 16
BLOCKS_AT_ONCE = 8  # some thousands of lines, and well under the limit on one
COLOUR, PLAIN = "\x1b[36m", "\x1b[0m"

_UP_TO_LAST_SPACE = re.compile(rb".*[ \t]", re.DOTALL)
_UP_TO_LAST_CHARACTER = re.compile(rb".*(?:[ \t]|[\xe0-\xef][\x80-\xbf]{2})", re.DOTALL)  # of a script without spaces


class Fragment(NamedTuple):
    """Complete words of a line that did not arrive all at once."""

    text: str
    ends_line: bool


def standard_input_is_live() -> bool:
    return sys.stdin.isatty() or not sys.stdin.buffer.seekable()


def read_blocks(descriptor: int) -> Iterator[bytes]:
    """Waits for input, then gives all that is there. So a fast writer fills batches."""
    return map(b"".join, read_ahead(iter(lambda: os.read(descriptor, BLOCK_BYTES), b""), BLOCKS_AT_ONCE))


def split_arrivals(
    blocks: Iterable[bytes], whole_lines: bool = False, characters: bool = False
) -> Iterator[list[str] | Fragment]:
    """Lines that are there in full come in lists, to be decoded together. The others come as fragments."""
    held, number, begun = b"", 1, False
    finished_words = _UP_TO_LAST_CHARACTER if characters else _UP_TO_LAST_SPACE

    def decode(data: bytes) -> list[str]:
        return [clean(line) for line in decode_lines(io.BytesIO(data), NAME, first_line=number)]

    for block in blocks:
        held += block
        if begun and b"\n" in held:
            rest, _, held = held.partition(b"\n")
            yield Fragment("".join(decode(rest)), True)
            number, begun = number + 1, False
        if end := held.rfind(b"\n") + 1:
            lines = decode(held[:end])
            yield lines
            number, held = number + len(lines), held[end:]
        complete = None if whole_lines else finished_words.match(held)
        if complete:
            yield Fragment("".join(decode(complete[0])), False)
            held = held[complete.end() :]
            begun = True
        if len(held) > MAX_LINE_BYTES:
            decode(held)  # refuses it
    if begun:
        yield Fragment("".join(decode(held)), True)
    elif held:
        yield decode(held)


@contextmanager
def live_input(whole_lines: bool, characters: bool) -> Iterator[Iterator[list[str] | Fragment]]:
    with _word_by_word(sys.stdin.fileno()):
        yield split_arrivals(read_blocks(sys.stdin.fileno()), whole_lines, characters)


@contextmanager
def _word_by_word(descriptor: int) -> Iterator[None]:
    """A terminal hands text over only at a line end, so the space is made one. Backspace still works in a word."""
    if sys.platform == "win32" or not os.isatty(descriptor):
        yield
        return
    import termios

    before, during = termios.tcgetattr(descriptor), termios.tcgetattr(descriptor)
    during[6][termios.VEOL] = b" "
    termios.tcsetattr(descriptor, termios.TCSANOW, during)
    try:
        yield
    finally:
        termios.tcsetattr(descriptor, termios.TCSANOW, before)


class LivePrinter:
    """Prints each word as soon as it is decided.

    Where typing and output share a screen, the words come in colour among the typed ones, and the whole line follows.
    """

    def __init__(self, open_stream: Callable[[int], Stream]) -> None:
        self._open_stream = open_stream
        self._shared_screen = sys.stdin.isatty() and sys.stdout.isatty()
        self._stream: Stream | None = None
        self._line: list[str] = []  # for a shared screen
        self._separator = ""

    def show(self, fragment: Fragment, line: int) -> None:
        """`line` counts from 0."""
        if self._stream is None and fragment.text:
            self._stream = self._open_stream(line)
        try:
            words = self._stream.push(fragment.text, fragment.ends_line) if self._stream else []
        except UserError as error:
            raise UserError(f"{NAME}, line {line + 1}: {error}") from None
        space = self._stream.separator if self._stream else ""
        if self._shared_screen:
            self._line += words
            shown = space.join(self._line) if fragment.ends_line else "".join(word + space for word in words)
            sys.stdout.write(f"{COLOUR}{shown}{PLAIN}")
        elif words:
            sys.stdout.write(self._separator + space.join(words))
            self._separator = space
        if fragment.ends_line:
            sys.stdout.write("\n")
            self._stream, self._line, self._separator = None, [], ""
        sys.stdout.flush()
