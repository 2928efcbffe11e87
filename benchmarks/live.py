"""Measures live translation, and prints one JSON object for each row.

    python benchmarks/live.py multi30k-en-de --source test.en --rows file stream load long start

Words that are sent to the server go to one that this script starts, on 127.0.0.1.
"""

import argparse
import asyncio
import itertools
import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import numpy as np
import torch

from mmsimt.decoding.segmenter import as_spoken
from mmsimt.decoding.translator import Translator
from mmsimt_common.lines import read_lines

Figures = dict[str, Any]
MMSIMT = [sys.executable, "-m", "mmsimt"]
WORDS_PER_SECOND = 3


def resident_mb(process: int) -> float:
    """Linux only."""
    pages = int(Path(f"/proc/{process}/statm").read_text().split()[1])
    return round(pages * os.sysconf("SC_PAGE_SIZE") / 2**20, 1)


def milliseconds(seconds: list[float]) -> Figures:
    shares = {"median_ms": 50, "p99_ms": 99, "max_ms": 100}
    return {name: round(1000 * float(np.percentile(seconds, share)), 2) for name, share in shares.items()}


def pushes(line: str) -> list[tuple[str, bool]]:
    words = line.split()
    return [(word, number == len(words)) for number, word in enumerate(words, 1)]


def file_row(translator: Translator, lines: list[str], options: argparse.Namespace) -> Figures:
    seconds = []
    for _ in range(options.repeats):
        start = time.perf_counter()
        translator.translate(lines, options.policy, tokenized=options.tokenized)
        seconds.append(time.perf_counter() - start)
    return {"sentences": len(lines), "sentences_per_second": round(len(lines) / float(np.median(seconds)), 1)}


def stream_row(translator: Translator, lines: list[str], options: argparse.Namespace) -> Figures:
    stream = translator.stream(options.policy, tokenized=options.tokenized)
    seconds = []
    for word, final in itertools.chain.from_iterable(map(pushes, lines)):
        start = time.perf_counter()
        stream.push(word, final)
        seconds.append(time.perf_counter() - start)
    return {"words": len(seconds), "sentences_per_second": round(len(lines) / sum(seconds), 1)} | milliseconds(seconds)


def long_row(translator: Translator, lines: list[str], options: argparse.Namespace) -> Figures:
    """One stream with no sentence ends. It repeats 1,000 words, so that its first and last are the same work."""
    words = list(itertools.islice(itertools.cycle(as_spoken(" ".join(lines).split())), 1000))
    stream = translator.stream(options.policy, tokenized=options.tokenized, segment=True)
    seconds, memory = [], []
    for _ in range(max(1, options.words // len(words))):
        start = time.perf_counter()
        for word in words:
            stream.push(word)
        seconds.append(round(time.perf_counter() - start, 3))
        memory.append(resident_mb(os.getpid()))
    return {
        "words": stream.read,
        "first_s": seconds[0],
        "last_s": seconds[-1],
        "first_mb": memory[0],
        "last_mb": memory[-1],
    }


def start_row(translator: Translator, lines: list[str], options: argparse.Namespace) -> Figures:
    def until_output(command: list[str]) -> float:
        start = time.perf_counter()
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            assert process.stdin and process.stdout
            process.stdin.write(f"{lines[0]}\n".encode())
            process.stdin.close()
            if not process.stdout.read(1):
                raise SystemExit(f"{' '.join(command)} wrote nothing")
            seconds = time.perf_counter() - start
            process.stdout.read()
        return seconds

    flags = ["--tokenized"] * options.tokenized + (["--policy", options.policy] if options.policy else [])
    commands = [sys.executable, "-uc", "import torch; print()"], [*MMSIMT, "translate", options.model, *flags]
    importing, first = np.median([list(map(until_output, commands)) for _ in range(options.repeats)], axis=0).tolist()
    return {
        "import_torch_s": round(importing, 2),
        "first_word_s": round(first, 2),
        "extra_s": round(first - importing, 2),
    }


def load_row(translator: Translator, lines: list[str], options: argparse.Namespace) -> Figures:
    """Many speakers at once. Each finished sentence is compared with its translation in a file."""
    results = translator.translate(lines, options.policy, tokenized=options.tokenized)
    expected = {line: result.text for line, result in zip(lines, results, strict=True)}
    with subprocess.Popen(
        [*MMSIMT, "serve", options.model, "--port", "0"], stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            assert server.stderr
            address = next(filter(None, (re.search(r"127\.0\.0\.1:\d+", line) for line in server.stderr)), None)
            if address is None:
                raise SystemExit("The server did not start")
            query = urlencode({"policy": options.policy or "", "tokenized": options.tokenized})
            return asyncio.run(_load(f"ws://{address[0]}/stream?{query}", server.pid, expected, options))
        finally:
            server.terminate()


async def _load(address: str, server: int, expected: dict[str, str], options: argparse.Namespace) -> Figures:
    from websockets.asyncio.client import connect

    lines, count = list(expected), int(options.seconds * WORDS_PER_SECOND)
    waits: list[float] = []
    correct: list[bool] = []
    clients = [await connect(address, proxy=None) for _ in range(options.streams)]
    start = time.perf_counter()

    async def speak(number: int) -> None:
        first = number * len(lines) // options.streams
        script = ((line, *push) for line in itertools.cycle(lines[first:] + lines[:first]) for push in pushes(line))
        words = []
        async with clients[number] as client:
            for beat, (line, word, final) in enumerate(itertools.islice(script, count)):
                due = start + (beat + number / options.streams) / WORDS_PER_SECOND
                await asyncio.sleep(due - time.perf_counter())
                await client.send(json.dumps({"text": word, "final": final}))
                words += json.loads(await client.recv())["words"]
                waits.append(time.perf_counter() - due)  # from when it was due, so that a backlog counts
                if final:
                    correct.append(" ".join(words) == expected[line])
                    words = []

    async def watch_memory() -> list[float]:
        memory = []
        for _ in range(4):
            await asyncio.sleep(options.seconds / 4)
            memory.append(resident_mb(server))
        return memory

    memory, *_ = await asyncio.gather(watch_memory(), *map(speak, range(options.streams)))
    counts = {"streams": options.streams, "words": len(waits), "sentences": len(correct), "wrong": correct.count(False)}
    prompt = round(float(np.mean(np.array(waits) <= 0.1)), 4)
    return counts | milliseconds(waits) | {"within_100_ms": prompt, "server_mb_by_quarter": memory}


ROWS: dict[str, Callable[[Translator, list[str], argparse.Namespace], Figures]] = {
    "file": file_row,
    "stream": stream_row,
    "load": load_row,
    "long": long_row,
    "start": start_row,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--source", type=Path, required=True, help="one sentence a line")
    parser.add_argument("--rows", nargs="+", choices=list(ROWS), default=list(ROWS))
    parser.add_argument("--policy")
    parser.add_argument("--tokenized", action="store_true")
    parser.add_argument("--sentences", type=int, default=1000, help="of the source, at most")
    parser.add_argument("--repeats", type=int, default=3, help="of the file and start rows; the median is given")
    parser.add_argument("--streams", type=int, default=200, help="of the load row")
    parser.add_argument("--seconds", type=float, default=120, help="of the load row")
    parser.add_argument("--words", type=int, default=100_000, help="of the long row")
    options = parser.parse_args()
    lines = list(itertools.islice(filter(None, read_lines(options.source)), options.sentences))
    translator = Translator.load(options.model)
    translator.translate(lines[:10], options.policy, tokenized=options.tokenized)  # the first call loads code
    for row in options.rows:
        figures = ROWS[row](translator, lines, options)
        print(json.dumps({"row": row, "threads": torch.get_num_threads()} | figures), flush=True)


if __name__ == "__main__":
    main()
