"""A pretrained encoder-decoder under wait-k, against decoders that are given the written prefix after each word."""

import argparse
import itertools
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import ctranslate2
import numpy as np
import torch
import transformers

from mmsimt import Translator
from mmsimt_common.lines import read_lines


class Loop:
    """Asks another decoder to go on from what is written, after each source word."""

    def __init__(self, translator: Translator, k: int, folder: str) -> None:
        pretrained, target = translator.model.card.pretrained, translator.model.vocabularies.target
        assert pretrained is not None
        self.model = transformers.AutoModelForSeq2SeqLM.from_pretrained(pretrained.name, revision=pretrained.revision)
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(pretrained.name, revision=pretrained.revision)
        self.prompt, self.k = target.runner.prompt, k  # type: ignore[attr-defined]
        self.begins = torch.from_numpy(target.begins_word)  # type: ignore[attr-defined]
        ctranslate2.converters.TransformersConverter(pretrained.name).convert(folder, force=True)
        self.peer = ctranslate2.Translator(folder, intra_threads=torch.get_num_threads())

    def translate(self, decode: Callable[[list[int], list[int], bool], list[int]], line: str) -> list[float]:
        """The seconds that each source word took. The decoder is stopped as soon as one more word is complete."""
        words, written, seconds = line.split(), list(self.prompt.start), []
        for read in range(1, len(words) + 1):
            start, final = time.perf_counter(), read == len(words)
            if read >= self.k or final:
                ids = self.tokenizer(" ".join(words[:read]), add_special_tokens=False).input_ids
                new = decode([*self.prompt.before, *ids, *(self.prompt.closing if final else ())], written, not final)
                starts = [place for place, piece in enumerate(new) if place and self.begins[piece]]
                written += new if final else new[: starts[0]] if starts else []
            seconds.append(time.perf_counter() - start)
        return seconds

    def generate(self, source: list[int], written: list[int], one_word: bool) -> list[int]:
        def has_a_word(ids: torch.Tensor, *_: Any, **__: Any) -> torch.Tensor:
            return self.begins[ids[:, -1]] & (one_word and ids.shape[1] > len(written) + 1)

        inputs = {"input_ids": torch.tensor([source]), "decoder_input_ids": torch.tensor([written])}
        output = self.model.generate(**inputs, max_new_tokens=3 * len(source), stopping_criteria=[has_a_word])
        return output[0, len(written) :].tolist()

    def ctranslate(self, source: list[int], written: list[int], one_word: bool) -> list[int]:
        def has_a_word(step: Any) -> bool:
            return one_word and step.step >= len(written) and bool(self.begins[step.token_id])

        pieces, prefix = ([self.tokenizer.convert_ids_to_tokens(each)] for each in (source, written[1:]))
        limit = len(written) + 3 * len(source)
        (result,) = self.peer.translate_batch(
            pieces, prefix, beam_size=1, max_decoding_length=limit, callback=has_a_word
        )
        return self.tokenizer.convert_tokens_to_ids(result.hypotheses[0])[len(written) - 1 :]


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
    lines = list(itertools.islice(read_lines(options.source), 5 * options.streamed))
    with tempfile.TemporaryDirectory() as folder:
        loop = Loop(translator, options.k, folder)
    stream(translator, "Dr. Smith warms up.", policy)
    ways: dict[str, Callable[[str], list[float]]] = {
        "transformers' `generate`": partial(loop.translate, loop.generate),
        "CTranslate2": partial(loop.translate, loop.ctranslate),
        f"One stream, `{policy}`": lambda line: stream(translator, line, policy),
        "One stream, the default policy": lambda line: stream(translator, line, None),
    }
    seconds: dict[str, list[float]] = {name: [] for name in ways}
    for line, (name, way) in itertools.product(lines[::5], ways.items()):
        seconds[name] += way(line)
    start, words = time.perf_counter(), len(" ".join(lines).split())
    translator.translate(lines, policy)
    seconds[f"A file, `{policy}`"] = [(time.perf_counter() - start) / words]
    print(f"| {torch.get_num_threads()} threads | ms for each source word | 99th percentile | Against `generate` |")
    print("|---|---|---|---|")
    slowest = np.mean(next(iter(seconds.values())))
    for name, own in seconds.items():
        worst = f"{1000 * np.percentile(own, 99):.0f}" if own[1:] else ""
        print(f"| {name} | {1000 * np.mean(own):.0f} | {worst} | {slowest / np.mean(own):.1f}x |")


if __name__ == "__main__":
    main()
