"""A pretrained encoder-decoder under wait-k, against calling `generate` with the written prefix after each word."""

import argparse
import itertools
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from mmsimt import Translator
from mmsimt_common.lines import read_lines


class GenerateLoop:
    """It stops `generate` as soon as one more word is complete, which is the least that such a loop can ask of it."""

    def __init__(self, translator: Translator, k: int) -> None:
        pretrained, target = translator.model.card.pretrained, translator.model.vocabularies.target
        assert pretrained is not None
        self.model = transformers.AutoModelForSeq2SeqLM.from_pretrained(pretrained.name, revision=pretrained.revision)
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(pretrained.name, revision=pretrained.revision)
        self.prompt, self.k = target.runner.prompt, k  # type: ignore[attr-defined]
        self.begins = torch.from_numpy(target.begins_word)  # type: ignore[attr-defined]

    def translate(self, line: str, stops_early: bool) -> list[float]:
        """The seconds that each source word took."""
        words, written, seconds = line.split(), list(self.prompt.start), []
        for read in range(1, len(words) + 1):
            start, final = time.perf_counter(), read == len(words)
            if read >= self.k or final:
                ids = self.tokenizer(" ".join(words[:read]), add_special_tokens=False).input_ids
                source = [*self.prompt.before, *ids, *(self.prompt.closing if final else ())]
                new = self._generate(source, written, stops_early and not final)
                starts = [place for place, piece in enumerate(new) if place and self.begins[piece]]
                written += new if final else new[: starts[0]] if starts else []
            seconds.append(time.perf_counter() - start)
        return seconds

    def _generate(self, source: list[int], written: list[int], one_word: bool) -> list[int]:
        def has_a_word(ids: torch.Tensor, *_: Any, **__: Any) -> torch.Tensor:
            return self.begins[ids[:, -1]] & (one_word and ids.shape[1] > len(written) + 1)

        inputs = {"input_ids": torch.tensor([source]), "decoder_input_ids": torch.tensor([written])}
        output = self.model.generate(**inputs, max_new_tokens=3 * len(source), stopping_criteria=[has_a_word])
        return output[0, len(written) :].tolist()


def stream(translator: Translator, line: str, policy: str | None) -> list[float]:
    own, words, seconds = translator.stream(policy), line.split(), []
    for read, word in enumerate(words, 1):
        start = time.perf_counter()
        own.push(word, final=read == len(words))
        seconds.append(time.perf_counter() - start)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--pair")
    parser.add_argument("--source", type=Path, required=True)
    parser.add_argument("--streamed", type=int, default=20, help="Lines. The file has five times as many.")
    parser.add_argument("-k", type=int, default=3)
    options = parser.parse_args()
    translator, policy = Translator.load(options.model, "cpu", options.pair), f"wait-k:k={options.k}"
    loop, lines = (
        GenerateLoop(translator, options.k),
        list(itertools.islice(read_lines(options.source), 5 * options.streamed)),
    )
    stream(translator, "Dr. Smith warms up.", policy)
    ways = {
        "`generate`, to the end of each prefix's translation": lambda line: loop.translate(line, False),
        "`generate`, stopped after one word": lambda line: loop.translate(line, True),
        f"One stream, `{policy}`": lambda line: stream(translator, line, policy),
        "One stream, the default policy": lambda line: stream(translator, line, None),
    }
    seconds: dict[str, list[float]] = {name: [] for name in ways}
    for line, (name, way) in itertools.product(lines[::5], ways.items()):
        seconds[name] += way(line)
    print(f"| {torch.get_num_threads()} threads | ms for each source word | 99th percentile |\n|---|---|---|")
    for name, own in seconds.items():
        print(f"| {name} | {1000 * np.mean(own):.0f} | {1000 * np.percentile(own, 99):.0f} |")
    start = time.perf_counter()
    translator.translate(lines, policy)
    print(f"| A file, `{policy}` | {1000 * (time.perf_counter() - start) / len(' '.join(lines).split()):.0f} | |")


if __name__ == "__main__":
    main()
