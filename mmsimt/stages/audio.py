"""Reads any recording that PyAV reads, as one channel at 16 kHz."""

import io
import itertools
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from mmsimt.stages.base import SAMPLE_RATE
from mmsimt_common.ahead import read_ahead
from mmsimt_common.errors import UserError, missing_extra

STANDARD_INPUT = "-"
SLACK = 0.5  # seconds, by which a container may overstate its length
FRAMES_AHEAD = 5000  # some minutes
END_BYTES = 1 << 16  # an Ogg page has at most this many
OGG_LAST_PAGE = 4
UNKNOWN_SIZE = 0x7FFF0000  # from here on, a WAV's size is what a program wrote that could not go back to its header
# A playlist must not make us open other files or addresses, and a live source must not wait to be analysed.
OPTIONS = {"protocol_whitelist": "none", "analyzeduration": "1", "max_probe_packets": "1"}


def read_audio(name: str | Path, size: int) -> Iterator[np.ndarray]:
    """Blocks of `size` samples, but for the last. A fault is raised after all that came before it."""
    waiting = np.zeros(0, np.float32)
    frames = _read(name)
    if not Path(name).is_file():  # a program that records would lose sound if it had to wait
        frames = itertools.chain.from_iterable(read_ahead(frames, FRAMES_AHEAD))
    try:
        for samples in frames:
            waiting = np.concatenate([waiting, np.nan_to_num(samples).clip(-1, 1)])
            while len(waiting) >= size:
                yield waiting[:size]
                waiting = waiting[size:]
    except UserError:
        yield waiting
        raise
    yield waiting


def _read(name: str | Path) -> Iterator[np.ndarray]:
    try:
        import av
    except ModuleNotFoundError:
        raise missing_extra("Reading audio", "speech") from None
    piped = str(name) == STANDARD_INPUT
    shown, count = "Standard input" if piped else name, 0
    with io.FileIO(sys.stdin.fileno() if piped else name, closefd=not piped) as file:
        head, tail, size = _read_ends(file) if file.seekable() else (b"", b"", -1)
        if not size:
            raise UserError(f"{shown} is empty")
        cut_off = _lacks_its_end(head, tail, size)
        try:
            with av.open(file, "r", container_options=OPTIONS) as container:
                if not container.streams.audio:
                    raise UserError(f"{shown} holds no sound")
                promised = _stated_seconds(container, head)
                for samples in _resampled(av, container.decode(audio=0)):
                    count += len(samples)
                    yield samples
        except (av.FFmpegError, EOFError) as error:
            if not count:
                raise UserError(f"{shown} is not audio in a known format, or is empty or cut off") from error
            cut_off = True
    if not count:
        raise UserError(f"{shown} holds no sound")
    if cut_off or count / SAMPLE_RATE < promised - SLACK:
        raise UserError(f"{shown} is cut off or damaged after {count / SAMPLE_RATE:.1f} seconds")


def _resampled(av: Any, frames: Iterator[Any]) -> Iterator[np.ndarray]:
    """The mean of the channels. Recordings that were joined may change their rate on the way."""
    form, resampler = None, None
    for frame in frames:
        if (own := (frame.format.name, frame.layout.name, frame.rate)) != form:
            form, resampler = own, av.AudioResampler("fltp", rate=SAMPLE_RATE)
        yield from (each.to_ndarray().mean(0) for each in resampler.resample(frame))  # type: ignore[union-attr]
    if resampler:
        yield from (each.to_ndarray().mean(0) for each in resampler.resample(None))


def _read_ends(file: BinaryIO) -> tuple[bytes, bytes, int]:
    """Its first bytes, its last and its size. This leaves the file at its start."""
    size = file.seek(0, 2)
    file.seek(max(0, size - END_BYTES))
    tail = file.read()
    file.seek(0)
    head = file.read(END_BYTES)
    file.seek(0)
    return head, tail, size


def _lacks_its_end(head: bytes, tail: bytes, size: int) -> bool:
    """FFmpeg takes the length of a WAV or an Ogg from what is there, so it does not notice."""
    if head.startswith(b"OggS"):
        return not int.from_bytes(tail.rpartition(b"OggS")[2][1:2]) & OGG_LAST_PAGE
    return head.startswith(b"RIFF") and size < int.from_bytes(head[4:8], "little") < UNKNOWN_SIZE


def _stated_seconds(container: Any, head: bytes) -> float:
    """0 where FFmpeg only guesses the length from the bit rate."""
    stream, form = container.streams.audio[0], container.format.name.split(",")[0]
    if form not in ("flac", "mov", "matroska", "aiff") and not (form == "mp3" and re.search(b"Xing|Info", head)):
        return 0
    if stream.duration:
        return float(stream.duration * stream.time_base)
    return (container.duration or 0) / 1e6 if len(container.streams) == 1 else 0
