"""Under the real SimulEval and simulstream."""

import json
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from simulstream.server.message_processor import MessageProcessor
from simulstream.server.speech_processors import SpeechProcessor, build_speech_processor
from simulstream.server.speech_processors.incremental_output import IncrementalOutput

from mmsimt.evaluation.logs import read_log

SAMPLES_PER_LETTER = 1600
PROCESSOR = "mmsimt.serving.simulstream_processor.Processor"


class Listener(SpeechProcessor):
    """Hears a character in each tenth of a second. Like a real recogniser it guesses ahead, and takes that back."""

    @classmethod
    def load_model(cls, config):
        cls.guess = list(config.guess)

    def process_chunk(self, waveform):
        heard = [chr(round(level * 2**15)) for level in waveform[::SAMPLES_PER_LETTER]]
        return self._replace_guess(heard, self.guess)

    def end_of_stream(self):
        return self._replace_guess([], [])

    def _replace_guess(self, heard, guess):
        deleted, self.shown = self.shown, guess
        return IncrementalOutput(heard + guess, "".join(heard + guess), deleted, "".join(deleted))

    def tokens_to_string(self, tokens):
        return "".join(tokens)

    def set_source_language(self, language):
        self.source = language

    def set_target_language(self, language):
        self.target = language

    def clear(self):
        self.shown = []


@pytest.mark.parametrize("options", [["--policy", "wait-k:k=2"], ["--tokenized"]])
def test_simuleval_scores_the_agent_as_evaluate_does(command, tiny_model, shapes, tmp_path, options):
    source, reference = tmp_path / "source", tmp_path / "reference"
    for path, side in ((source, "en"), (reference, "de")):
        lines = (shapes / f"test.{side}").read_text().splitlines()[:20]
        raw = [line.capitalize().replace(" .", ".") for line in lines]
        path.write_text("\n".join(lines if "--tokenized" in options else raw) + "\n")
    ours = command("evaluate", tiny_model, "--source", source, "--reference", reference, "--json", *options).stdout
    log = command("translate", tiny_model, "--input", source, "--format", "jsonl", *options).stdout
    arguments = ["--agent-class", "mmsimt.serving.simuleval_agent.Agent", "--model", tiny_model, *options]
    arguments += ["--source", source, "--target", reference, "--output", tmp_path / "out"]
    arguments += ["--sacrebleu-tokenizer", "none" if "--tokenized" in options else "13a"]
    subprocess.run([sys.executable, "-m", "simuleval.cli", *arguments], check=True)
    theirs = dict(zip(*map(str.split, (tmp_path / "out" / "scores.tsv").read_text().splitlines()), strict=True))
    for metric in ("BLEU", "AL", "LAAL", "DAL"):
        assert float(theirs[metric]) == pytest.approx(json.loads(ours)[metric], abs=1e-3)
    logged = [(instance.prediction, instance.delays) for instance in read_log(tmp_path / "out" / "instances.log")]
    assert logged == [(line["prediction"], line["delays"]) for line in map(json.loads, log.splitlines())]


def test_simulstream_translates_what_a_recogniser_hears(segmenting_model, served, shapes, monkeypatch):
    monkeypatch.setitem(sys.modules, "listening", SimpleNamespace(Listener=Listener))
    recognizer = {"type": "listening.Listener", "speech_chunk_size": 0.5, "guess": "xx"}
    processor = build_speech_processor(SimpleNamespace(type=PROCESSOR, model=segmenting_model, recognizer=recognizer))
    lines = (shapes / "test.en").read_text().splitlines()
    for spoken in (lines[:30], lines[30:32]):
        client = MessageProcessor(0, processor)
        client.process_metadata({"source_lang": "en", "target_lang": "de"})
        letters = " ".join(spoken).replace(" .", "")
        outputs = [
            client.process_speech(np.full(SAMPLES_PER_LETTER, ord(each), np.int16).tobytes()) for each in letters
        ]
        assert len(processor.tokens) < 600
        outputs = [*filter(None, outputs), client.end_of_stream()]
        expected = [word for result in served.translate(spoken) for word in result.text.split()]
        assert [word for output in outputs for word in output.new_tokens] == expected
        assert len(outputs[-1].new_tokens) < 10 and not any(output.deleted_tokens for output in outputs)
    assert (processor.recognizer.source, processor.recognizer.target) == ("en", "en")
    with pytest.raises(ValueError, match="translates into de, not fr"):
        client.process_metadata({"target_lang": "fr"})


def test_seamless_gets_its_own_language_codes(segmenting_model, monkeypatch):
    monkeypatch.setitem(sys.modules, "seamless", SimpleNamespace(Listener=Listener))
    recognizer = {"type": "seamless.Listener", "speech_chunk_size": 0.5, "guess": ""}
    for extra, code in (({}, "eng"), ({"language": "en-GB"}, "en-GB")):
        processor = build_speech_processor(
            SimpleNamespace(type=PROCESSOR, model=segmenting_model, recognizer=recognizer, **extra)
        )
        MessageProcessor(0, processor).process_metadata({"source_lang": "eng", "target_lang": "deu"})
        assert (processor.recognizer.source, processor.recognizer.target) == (code, code)


def test_simulstream_translates_speech_with_whisper(segmenting_model, served, speech):
    recognizer = {"type": "mmsimt.serving.simulstream_processor.Whisper", "model": "hf:openai/whisper-tiny"}
    processor = build_speech_processor(
        SimpleNamespace(type=PROCESSOR, model=segmenting_model, recognizer=recognizer, hold=0)
    )
    client, samples = MessageProcessor(0, processor), (32767 * speech.samples).astype(np.int16)
    outputs = [client.process_speech(block.tobytes()) for block in np.array_split(samples, 40)]
    words = [word for output in (*filter(None, outputs), client.end_of_stream()) for word in output.new_tokens]
    assert " ".join(words) == " ".join(each.text for each in served.translate(speech.lines))
