"""The one reader of text files."""

import gzip
import re
import unicodedata
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

from mmsimt_common.errors import UserError

MAX_LINE_BYTES = 1 << 20


def clean(text: str) -> str:
    """Composed accents, single spaces, no byte-order marks."""
    return " ".join(unicodedata.normalize("NFC", text.replace("\ufeff", "")).split())


def decode_lines(
    stream: IO[bytes] | gzip.GzipFile, name: str, max_bytes: int = MAX_LINE_BYTES, first_line: int = 1
) -> Iterator[str]:
    """UTF-8 lines that end at LF only, as they are but for the line end and a byte-order mark."""
    for number, line in enumerate(iter(lambda: stream.readline(max_bytes + 1), b""), first_line):
        if len(line) > max_bytes:
            raise UserError(f"{name}, line {number}: longer than the limit of {max_bytes:,} bytes")
        try:
            text = line.decode()
        except UnicodeDecodeError:
            text = "\0"
        if "\0" in text:  # UTF-16 without a byte-order mark is valid UTF-8, but full of these
            raise UserError(f"{name}, line {number}: not UTF-8 text. Save the file as UTF-8.")
        if number == 1 and not line.endswith(b"\n") and "\r" in text.strip():
            raise UserError(f"{name}: its lines end in CR alone, as on an old Mac. Save it with LF or CRLF line ends.")
        yield text.rstrip("\r\n").removeprefix("\ufeff")


def read_raw_lines(path: Path, max_bytes: int = MAX_LINE_BYTES) -> Iterator[str]:
    """The lines of a plain or `.gz` file, streamed."""
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as stream:
            yield from decode_lines(stream, str(path), max_bytes)
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}") from error


def read_lines(path: Path) -> Iterator[str]:
    """The cleaned lines of a plain or `.gz` file, or the segments of a WMT `.sgm`, streamed."""
    lines = read_raw_lines(path)
    suffixes = [suffix.lower() for suffix in path.suffixes if suffix != ".gz"]
    return map(clean, sgml_segments(lines, str(path)) if suffixes[-1:] in ([".sgm"], [".sgml"]) else lines)


def sgml_segments(lines: Iterable[str], name: str = "the file") -> Iterator[str]:
    """WMT's SGML is not XML (`&` is bare), so take each segment's text as it stands, which is what sacrebleu scores."""
    text = " ".join(lines)
    segments = re.findall(r"<seg\b[^>]*>((?:(?!<seg\b).)*?)</seg>", text, re.IGNORECASE)
    if not segments or len(segments) != len(re.findall(r"<seg\b", text, re.IGNORECASE)):
        raise UserError(f"{name} is named as SGML, but does not hold its sentences in whole <seg> elements")
    yield from (" ".join(segment.split()) for segment in segments)
