"""With whisper-tiny, on synthetic speech."""

import json
import re
import subprocess
import sys
import wave

import numpy as np
import pytest
import soxr
import torch
import transformers
import yaml

from mmsimt import Cascade, Recognizer, Translator, UserError
from mmsimt.models.hub import whisper
from mmsimt.stages import recognizer as listening
from mmsimt.stages.base import Clock, joined, sentences
from mmsimt.stages.voices import load_voice

TINY = "hf:openai/whisper-tiny"


@pytest.fixture(autouse=True)
def loaded_once(recognizer, monkeypatch):
    load = Recognizer.load

    def shared(name, device=None, pair="en-en", precision=None):
        return recognizer if (name, pair, precision) == (TINY, "en-en", None) else load(name, device, pair, precision)

    monkeypatch.setattr(Recognizer, "load", shared)


def plain(words):
    return re.findall("[a-z]+", " ".join(words).lower())


def through(cascade, samples):
    blocks = np.split(samples, range(8000, len(samples), 8000))
    return [each for block in blocks for each in cascade.push(block, final=block is blocks[-1])]


def whole(recognizer, samples):
    listener = listening.Listener(recognizer, "consecutive", Clock())
    return listener._hear(listening.Speech(samples.astype(np.float32), 0, ends=True)).words


@torch.inference_mode()
def generated(samples, **settings):
    processor = transformers.AutoProcessor.from_pretrained(TINY[3:])
    features = processor(samples, sampling_rate=16_000, return_tensors="pt").input_features
    pieces = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(TINY[3:]).generate(features, **settings)
    return processor.decode(pieces[0], skip_special_tokens=True).split()


def test_with_its_whole_window_it_writes_what_generate_writes(speech, monkeypatch):
    monkeypatch.setattr(whisper, "OTHERS_FRAMES", 1500)
    exact = Recognizer.load(TINY, "cpu", "en-en", "float32")
    assert whole(exact, speech.clips[1]) == generated(speech.clips[1], language="en")


@pytest.mark.parametrize("policy", [None, "local-agreement:n=2"])
def test_words_come_while_the_sentence_is_spoken_and_a_pause_stalls_nothing(recognizer, speech, policy):
    found = list(sentences(through(Cascade(recognizer, recognizer_policy=policy), speech.samples)))
    assert [plain(each.words) for each in found] == [plain([line]) for line in speech.lines]
    for sentence, (start, length) in zip(found, speech.spans, strict=True):
        assert start < sentence.words[0].delay / 1000 < start + length + 0.3
        assert sentence.words[-1].delay / 1000 < start + length + 1.3
        assert sentence.spoken[0] / 1000 == pytest.approx(start, abs=0.5)


def test_it_translates_german_as_generate_does():
    voice = load_voice(None, "de")
    samples = soxr.resample(voice.say([], ["Das Wetter ist heute sehr gut."], [], 0.8) / 2**15, voice.rate, 16_000)
    exact = Recognizer.load(TINY, "cpu", "de-en", "float32")
    assert whole(exact, samples) == generated(samples, language="de", task="translate")


def test_silence_and_noise_give_no_words(recognizer):
    random, time = np.random.default_rng(0), np.arange(80_000) / 16_000
    rumble = np.cumsum(random.normal(size=80_000))
    sounds = [0 * time, 0.1 * random.normal(size=80_000), rumble / np.abs(rumble).max(), 0.3 * np.sin(2000 * time)]
    assert through(Cascade(recognizer), np.concatenate([*sounds, (time % 0.5 < 0.002) * 0.9])) == []


def test_speech_without_a_pause_keeps_the_window_short_and_loses_no_word(recognizer, speech):
    cascade, samples, words, longest = Cascade(recognizer), np.concatenate(speech.clips * 4), [], 0
    for start in range(0, len(samples), 16_000):
        words += joined(cascade.push(samples[start : start + 16_000])).words
        longest = max(longest, len(cascade.stages[0]._open[0].heard))
    words += joined(cascade.push(np.zeros(0), final=True)).words
    # Past WINDOW it waits for a word to cut at, which may take a few passes.
    assert longest < 1.5 * listening.WINDOW < len(samples) / whisper.FRAME
    assert plain(words) == plain(speech.lines * 4)


def test_the_command_translates_speaks_and_logs(command, tiny_model, translator, speech, shapes, tmp_path):
    picture, spoken = shapes / "images" / "test-10.png", tmp_path / "out.wav"
    options = ["--audio", speech.talk, "--recognizer", TINY, "--image", picture]
    result = command("translate", tiny_model, *options, "--format", "jsonl", "--speak", spoken)
    log = [*map(json.loads, result.stdout.splitlines())]
    assert [plain([each["source"]]) for each in log] == [plain([line]) for line in speech.lines]
    expected = translator.translate([each["source"] for each in log], images=[picture] * 2)
    assert [each["prediction"] for each in log] == [each.text for each in expected]
    delays, elapsed = ([time for each in log for time in each[key]] for key in ("delays", "elapsed"))
    assert delays == sorted(delays) and elapsed == sorted(elapsed) and np.greater(elapsed, delays).all()
    assert log[1]["delays"][0] > 1000 * speech.spans[1][0]
    (tmp_path / "log").write_text(result.stdout)
    assert json.loads(command("score", tmp_path / "log", "--json").stdout)["unit"] == "ms"
    with wave.open(str(spoken)) as sound:
        samples, rate = np.frombuffer(sound.readframes(sound.getnframes()), np.int16), sound.getframerate()
    assert 0 < 1000 * np.flatnonzero(samples)[0] / rate - elapsed[0] < 1000
    assert "recording itself" in command("translate", tiny_model, *options, "--speak", speech.talk).stderr
    (tmp_path / "theirs.wav").write_bytes(b"RIFF of someone else")
    assert "did not write it" in command("translate", tiny_model, *options, "--speak", tmp_path / "theirs.wav").stderr


def test_a_wrong_policy_leaves_the_last_spoken_file_alone(command, tiny_model, speech, tmp_path):
    text, spoken = tmp_path / "text.en", tmp_path / "out.wav"
    text.write_text(speech.lines[0])
    assert command("translate", tiny_model, "--input", text, "--speak", spoken).returncode == 0
    before = spoken.read_bytes()
    for source in (["--input", text], ["--audio", speech.talk, "--recognizer", TINY]):
        assert "Unknown" in command("translate", tiny_model, *source, "--speak", spoken, "--policy", "zz").stderr
        assert spoken.read_bytes() == before and len(before) > 10_000


def test_whisper_is_a_model_and_a_fault_keeps_the_subtitles_before_it(command, speech, tmp_path):
    cut = tmp_path / "cut.wav"
    cut.write_bytes(speech.talk.read_bytes()[: 32_000 * 5])
    result = command("translate", TINY, "--audio", cut, "--format", "srt")
    number, times, text = result.stdout.strip().splitlines()
    assert (result.returncode, number, plain([text])) == (1, "1", plain(speech.lines[:1]))
    assert re.fullmatch(r"00:00:0[01],\d{3} --> 00:00:0[34],\d{3}", times) and "cut off" in result.stderr


def test_mistakes_are_named(command, tiny_model, speech, recognizer):
    audio = ["--audio", speech.talk]
    mistakes = {
        "not a speech model": [tiny_model, *audio, "--recognizer", tiny_model],
        "Over audio": [tiny_model, *audio, "--recognizer", TINY, "--recognizer-policy", "wait-k:k=2"],
        "There is no file": [tiny_model, "--audio", "nothing.wav"],
        "no voice": [tiny_model, *audio, "--recognizer", TINY, "--speak", speech.folder / "x.wav", "--voice", "zz"],
        "--format srt needs --audio": [tiny_model, "--format", "srt"],
        "--tokenized does not go with --audio": [tiny_model, *audio, "--tokenized"],
        "only into English": [TINY, *audio, "--pair", "en-de"],
    }
    for message, arguments in mistakes.items():
        assert message in command("translate", *arguments).stderr
    with pytest.raises(UserError, match="takes speech"):
        Translator(recognizer.model)
    with pytest.raises(UserError, match="floating-point"):
        Cascade(recognizer).push(np.zeros(10, np.int16))


def test_recordings_score_as_under_simuleval_and_talks_as_under_omnisteval(command, tiny_model, speech, tmp_path):
    references = tmp_path / "references"
    references.write_text("Der Ball hat die alte Tür gefunden.\nDie Kiste versteckt jetzt die große Tasse.\n")
    (speech.folder / "list").write_text("0.wav\r\n1.wav\r\n\r\n")
    shared = ["evaluate", tiny_model, "--reference", references, "--recognizer", TINY, "--json", "--out", tmp_path]
    ours = json.loads(command(*shared, "--source", speech.folder / "list").stdout)
    (tmp_path / "instances.log").write_bytes(next((tmp_path / "results").glob("*.log")).read_bytes())
    (tmp_path / "config.yaml").write_text("{source_type: speech, target_type: text}")
    arguments = ["--score-only", "--output", tmp_path, "--latency-metrics", "AL", "LAAL", "DAL"]
    for flags, suffix in (([], ""), (["--computation-aware"], "_CA")):
        printed = subprocess.run(
            [sys.executable, "-m", "simuleval.cli", *arguments, *flags], capture_output=True, text=True
        )
        names, values = (line.split() for line in printed.stdout.splitlines()[-2:])
        theirs = dict(zip(names, values[-len(names) :], strict=True))
        for name in ("BLEU", *(each + suffix for each in ("AL", "LAAL", "DAL"))):
            assert ours[name] == pytest.approx(float(theirs[name]), abs=1e-2)

    segments = tmp_path / "segments.yaml"
    segments.write_text(yaml.safe_dump([{"wav": "talk.wav", "offset": a, "duration": b} for a, b in speech.spans]))
    (speech.folder / "talks").write_text("talk.wav\n")
    assert "does not go" in command(*shared, "--source", speech.folder / "talks", "--image-list", references).stderr
    assert "add --segments" in command(*shared, "--source", speech.folder / "talks").stderr
    ours = json.loads(
        command(*shared, "--source", speech.folder / "talks", "--segments", segments, "--label", "t").stdout
    )
    arguments = ["--speech_segmentation", segments, "--ref_sentences_file", references, "--word_level"]
    arguments += ["--hypothesis_file", next(tmp_path.glob("talks-*.log")), "--output_folder", tmp_path / "theirs"]
    subprocess.run([sys.executable, "-m", "omnisteval.cli", "longform", *arguments], check=True)
    theirs = dict(line.split("\t") for line in (tmp_path / "theirs" / "scores.tsv").read_text().splitlines())
    for own, name in (("BLEU", "BLEU"), ("LongYAAL", "LongYAAL (CU)"), ("LongYAAL_CA", "LongYAAL (CA)")):
        assert ours[own] == pytest.approx(float(theirs[name]), abs=1e-3)
