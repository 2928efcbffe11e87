"""Speech on a CPU: the cascade against whole sentences, the recogniser against whisper_streaming, and an hour's memory.

The sentences of --source are joined into one talk. Piper speaks them, unless --recordings lists a file for each.
It needs jiwer and, for --peer, faster-whisper.
"""

import argparse
import difflib
import importlib
import itertools
import re
import resource
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jiwer
import numpy as np
import sacrebleu
import torch
import transformers
from transformers.models.whisper.english_normalizer import EnglishTextNormalizer

from mmsimt import Cascade, Recognizer, Translator
from mmsimt.evaluation.recordings import Segment, score_talks, speech_instance
from mmsimt.stages.audio import read_audio
from mmsimt.stages.base import SAMPLE_RATE, Clock, Stretch, joined
from mmsimt.stages.recognizer import STEP
from mmsimt.stages.speaker import Speaker, writing_wav
from mmsimt.stages.voices import load_voice
from mmsimt_common.lines import read_lines

WHISPER = "openai/whisper-base"
PAUSES = (0.2, 0.9)  # seconds between two sentences

_normalizer = EnglishTextNormalizer({})


def normalise(text: str) -> str:
    """Whisper's normaliser would drop all that stands in brackets, though it was spoken."""
    return _normalizer(re.sub(r"[()\[\]]", " ", text))


class Talk:
    def __init__(self, options: argparse.Namespace) -> None:
        self.texts = list(read_lines(options.source))
        files = map(Path, read_lines(options.recordings)) if options.recordings else self._speak(options)
        self.clips = [np.concatenate(list(read_audio(path, STEP))) for path in files]
        pauses = np.random.default_rng(0).uniform(*PAUSES, len(self.clips))
        parts = [np.pad(clip, (0, int(pause * SAMPLE_RATE))) for clip, pause in zip(self.clips, pauses, strict=True)]
        self.samples, self.seconds = np.concatenate(parts), sum(map(len, parts)) / SAMPLE_RATE
        self.segments = [
            Segment(wav="talk", offset=start / SAMPLE_RATE, duration=len(clip) / SAMPLE_RATE)
            for start, clip in zip(itertools.accumulate(map(len, parts), initial=0), self.clips, strict=False)
        ]

    def _speak(self, options: argparse.Namespace) -> Iterator[Path]:
        voice = load_voice(options.voice, "en")
        for number, text in enumerate(self.texts):
            if not (path := options.work / f"{options.source.stem}-{options.voice}-{number}.wav").exists():
                with writing_wav(path, voice.rate) as write:
                    write(voice.say([], [text], [], 1))
            yield path

    def blocks(self, size: int) -> list[np.ndarray]:
        return np.split(self.samples, range(size, len(self.samples), size))

    def through(self, cascade: Cascade) -> tuple[Stretch, float]:
        """Also gives the share of real time that it took."""
        start, stretches = time.perf_counter(), []
        for block in self.blocks(STEP):
            stretches += cascade.push(block)
        stretches += cascade.push(np.zeros(0), final=True)
        return joined(stretches), (time.perf_counter() - start) / self.seconds

    def errors(self, text: str) -> float:
        return 100 * jiwer.wer(normalise(" ".join(self.texts)), normalise(text))


class TimedSpeaker(Speaker):
    """Notes how long each word waits for its sound, and whether there was other sound to wait for."""

    def __init__(self, clock: Clock) -> None:
        super().__init__(load_voice(None, "de"), lambda _: None, clock)
        self.released: list[float] = []
        self.sounded: list[float] = []
        self.from_silence: list[float] = []

    def push(self, arrived: list[Stretch], final: bool = False) -> list[Stretch]:
        new, silent = joined(arrived).words, self._backlog <= 0 and len(self.released) == len(self.sounded)
        self.released += [word.delay / 1000 + word.seconds for word in new]
        spoken, first = super().push(arrived, final), len(self.sounded)
        self.sounded += [word.delay / 1000 + word.seconds for word in joined(spoken).words]
        if new and silent:
            self.from_silence.append(self.sounded[first] - self.released[first])
        return spoken


def cascade_rows(talk: Talk, recognizer: Recognizer, translator: Translator, references: list[str]) -> Iterator[str]:
    yield "| English speech to German | BLEU | Word errors | LongYAAL | With computing | Share of real time |"
    yield "|---|---|---|---|---|---|"
    speakers: list[TimedSpeaker] = []

    def speaker(clock: Clock) -> TimedSpeaker:
        speakers.append(TimedSpeaker(clock))
        return speakers[0]

    whole, share = talk.through(Cascade(recognizer, translator, speaker=speaker))
    instance = speech_instance(0, "talk", 1000 * talk.seconds, whole, " ")
    scores = score_talks([instance], [list(zip(talk.segments, references, strict=True))], {})
    lags = " | ".join(f"{scores[name] / 1000:.2f} s" for name in ("LongYAAL", "LongYAAL_CA"))
    errors = talk.errors(" ".join(whole.heard))
    yield f"| While it arrives | {scores['BLEU']:.1f} | {errors:.1f}% | {lags} | {share:.2f} |"
    model = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(WHISPER)
    processor, heard = transformers.AutoProcessor.from_pretrained(WHISPER), []
    for clip in talk.clips:
        features = processor(clip, sampling_rate=SAMPLE_RATE, return_tensors="pt").input_features
        heard.append(processor.decode(model.generate(features, language="en")[0], skip_special_tokens=True))
    bleu = sacrebleu.corpus_bleu([each.text for each in translator.translate(heard, "consecutive")], [references])
    yield f"| Whole sentences, with their ends given | {bleu.score:.1f} | {talk.errors(' '.join(heard)):.1f}% | | | |"
    waits = np.subtract(speakers[0].sounded, speakers[0].released)
    yield f"\nAfter a silence, speech begins at most {max(speakers[0].from_silence):.2f} s after the words' release."
    yield f"Over all words it is {waits.mean():.2f} s, and at most {waits.max():.2f} s.\n"


def peer_rows(talk: Talk, recognizer: Recognizer, clone: Path, work: Path) -> Iterator[str]:
    """A word's lag runs from its end, as faster-whisper times it in the whole recording."""
    import ctranslate2
    import faster_whisper

    if not (folder := work / "whisper-base-ctranslate2").exists():
        copied = ["tokenizer.json", "preprocessor_config.json"]
        ctranslate2.converters.TransformersConverter(WHISPER, copy_files=copied).convert(str(folder))
    model = faster_whisper.WhisperModel(str(folder), "cpu", compute_type="int8", cpu_threads=torch.get_num_threads())
    segments, _ = model.transcribe(talk.samples, language="en", word_timestamps=True)
    said = [word for segment in segments for word in segment.words]

    def row(name: str, words: list[Any], share: float) -> str:
        timed, own = [[normalise(word) for word in each] for each in ([word.word for word in said], words)]
        blocks = difflib.SequenceMatcher(None, timed, own, autojunk=False).get_matching_blocks()
        pairs = [(said[a + step], words[b + step]) for a, b, size in blocks for step in range(size)]
        lag = np.mean([word.delay / 1000 - true.end for true, word in pairs])
        computing = np.mean([word.seconds for _, word in pairs])
        return f"| {name} | {talk.errors(' '.join(words)):.1f}% | {lag:.2f} s | {lag + computing:.2f} s | {share:.2f} |"

    yield "| Recogniser | Word errors | Lag | With computing | Share of real time |\n|---|---|---|---|---|"
    whole, share = talk.through(Cascade(recognizer))
    yield row("mmsimt", whole.words, share)
    sys.path.insert(0, str(clone))
    peer: Any = importlib.import_module("whisper_online")
    peer.FasterWhisperASR.load_model = lambda *_: model  # its own loads onto a GPU
    online, clock = peer.OnlineASRProcessor(peer.FasterWhisperASR("en")), Clock()
    words: list[Any] = []
    start = time.perf_counter()
    for block in talk.blocks(SAMPLE_RATE):
        clock.start(len(block))
        online.insert_audio_chunk(block)
        words += map(clock.word, online.process_iter()[2].split())
        clock.stop()
    words += map(clock.word, online.finish()[2].split())
    yield row("whisper_streaming", words, (time.perf_counter() - start) / talk.seconds)


def long_rows(talk: Talk, recognizer: Recognizer, translator: Translator, minutes: int) -> Iterator[str]:
    """The minutes that are shown have the same sound, so that their times compare. The others go round the talk."""
    yield "| Minute | Processor seconds | Peak memory, MB |\n|---|---|---|"
    cascade, blocks, count = Cascade(recognizer, translator), talk.blocks(STEP), 60 * SAMPLE_RATE // STEP
    endless = itertools.cycle(blocks)
    for minute in range(1, minutes + 1):
        start, shown = time.process_time(), minute <= 2 or minute % 10 == 0
        for block in itertools.islice(itertools.cycle(blocks) if shown else endless, count):
            cascade.push(block)
        if shown:
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            yield f"| {minute} | {time.process_time() - start:.1f} | {peak:,.0f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", type=Path, required=True, help="English sentences.")
    parser.add_argument("--work", type=Path, required=True, help="A folder for speech and converted weights.")
    parser.add_argument("--recordings", type=Path)
    parser.add_argument("--voice", default="en_US-john-medium")
    parser.add_argument("--recognizer", default=f"hf:{WHISPER}", help="Another is for --minutes alone.")
    parser.add_argument("--model", default="t5-small-en-de")
    parser.add_argument("--reference", type=Path, help="German. With it, the cascade is scored.")
    parser.add_argument("--peer", type=Path, help="A clone of ufal/whisper_streaming.")
    parser.add_argument("--minutes", type=int, help="Of a long recording.")
    options = parser.parse_args()
    talk, recognizer = Talk(options), Recognizer.load(options.recognizer, "cpu")
    translator = Translator.load(options.model, "cpu")
    print(f"{len(talk.texts)} sentences, {talk.seconds:.0f} seconds, {torch.get_num_threads()} threads\n")
    for row in itertools.chain(
        cascade_rows(talk, recognizer, translator, list(read_lines(options.reference))) if options.reference else (),
        peer_rows(talk, recognizer, options.peer, options.work) if options.peer else (),
        long_rows(talk, recognizer, translator, options.minutes) if options.minutes else (),
    ):
        print(row, flush=True)


if __name__ == "__main__":
    main()
