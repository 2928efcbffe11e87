"""One stream and a file, in sentences for each second of processor time, against CTranslate2 in the same seconds."""

import argparse
import itertools
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from peer_decoder import Peer, schedules

from mmsimt import Translator
from mmsimt_common.lines import read_lines

RULE = "wait-k:k=3"
STREAMED = 40  # sentences in a round


def stream(translator: Translator, lines: list[str], policy: str | None, tokenized: bool) -> None:
    own = translator.stream(policy, tokenized=tokenized)
    for words in map(str.split, lines):
        for read, word in enumerate(words, 1):
            own.push(word, final=read == len(words))


def both_ways(translator: Translator, lines: list[str], policy: str | None, tokenized: bool) -> tuple[Callable, ...]:
    file = partial(translator.translate, lines, policy, tokenized=tokenized)
    return partial(stream, translator, lines[:STREAMED], policy, tokenized), file


def seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--source", type=Path, required=True, help="One sentence a line.")
    parser.add_argument("--tokenized", action="store_true")
    parser.add_argument("--sentences", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=5, help="Each times every row once. The median is given.")
    options = parser.parse_args()
    lines, tokenized = [*itertools.islice(read_lines(options.source), options.sentences)], options.tokenized
    ours = {name: Translator.load(options.model, "cpu", precision=name) for name in ("float32", "int8")}
    same_work = schedules(ours["float32"], lines, RULE, tokenized)
    print(f"| Threads: {torch.get_num_threads()} | One stream | Against CTranslate2 | A file | Against CTranslate2 |")
    print("|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for precision, translator in ours.items():
            peer = Peer(translator, Path(folder), precision)
            rows: dict[str, tuple[Callable, ...]] = {}
            rows["CTranslate2"] = partial(peer.stream, same_work[:STREAMED]), partial(peer.file, same_work)
            if precision == "float32":
                plain = Translator(translator.model)
                rows[f"Ours in torch, `{RULE}`"] = both_ways(plain, lines, RULE, tokenized)
            for policy in (RULE, None):
                spec = policy or translator.model.direction.policy.partition(":")[0]
                rows[f"Ours, `{spec}`"] = both_ways(translator, lines, policy, tokenized)
            times = np.array([[[*map(seconds, row)] for row in rows.values()] for _ in range(options.rounds)])
            rates = np.median([min(STREAMED, len(lines)), len(lines)] / times, axis=0)
            for name, own, ratios in zip(rows, rates, np.median(times[:, :1] / times, axis=0), strict=True):
                cells = (f"{rate:,.0f} | {ratio:.2f}x" for rate, ratio in zip(own, ratios, strict=True))
                print(f"| {name}, {precision} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
