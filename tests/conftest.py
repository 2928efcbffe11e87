import functools
import logging
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from mmsimt import Translator
from mmsimt.config.loading import load_experiment
from mmsimt.experiment.run import run
from mmsimt.models.model import Model


@pytest.fixture(autouse=True, scope="session")
def one_thread():
    """The models here are too small to gain from more, and lose much when cores are shared."""
    torch.set_num_threads(1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OMP_NUM_THREADS", "1")
        patch.setenv("MMSIMT_BACKEND", "torch")  # each architecture would take seconds to export; see test_exported.py
        yield


@pytest.fixture(scope="session")
def demo_run(tmp_path_factory, one_thread):
    """The run folder of configs/demo.yaml."""
    out = tmp_path_factory.mktemp("demo")
    run(load_experiment("configs/demo.yaml"), out, "cpu")
    return out


@pytest.fixture(scope="session")
def shapes(demo_run):
    return demo_run / "shapes"


@pytest.fixture(scope="session")
def shape_features(demo_run):
    return next((demo_run / "features").glob("*.h5"))


@pytest.fixture(scope="session")
def tiny_model(demo_run):
    """A GSiMT for the drawn corpus, whose image is optional."""
    return demo_run / "models" / "gsimt"


@pytest.fixture(scope="session")
def translator(tiny_model):
    return Translator.load(tiny_model, "cpu")


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs `mmsimt ...` in this process, which saves importing torch again."""
    from mmsimt.cli import main

    def call(*arguments):
        logger = logging.getLogger("mmsimt")
        monkeypatch.setattr(logger, "handlers", [])
        monkeypatch.setattr(logger, "propagate", True)
        monkeypatch.setattr(sys, "argv", ["mmsimt", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return subprocess.CompletedProcess(arguments, stop.value.code or 0, *capsys.readouterr())

    return call


@pytest.fixture(scope="session")
def tiny_config(shapes):
    """Arguments for `run` or `train`: one small text-only system, `only`, on the drawn corpus."""
    config = shapes.parent / "tiny.yaml"
    config.write_text(
        f"""
        data:
          root: {shapes}
          source: en
          target: de
          vocabulary: 100
          train: {{source: train.en, target: train.de, images: train.images}}
          valid: {{source: valid.en, target: valid.de, images: valid.images}}
        model: {{width: 16, feed_forward: 32, heads: 2, encoder_layers: 1, target_layers: 1, joiner_layers: 1}}
        training: {{epochs: 1, pairs: 200, batch_tokens: 400, warmup: 2, precision: float32}}
        systems: {{only: {{}}}}
        """
    )
    return config


@pytest.fixture(scope="session")
def untrained(translator):
    """Makes a translator with random weights and every head, whose words depend on every detail of its input."""

    def make(unit="word", vocabularies=None, **changes):
        torch.manual_seed(0)
        small = {"width": 32, "embedding": 24, "feed_forward": 48, "fusion": "none", "dropout": 0.0}
        config = translator.model.card.model.model_copy(update=small | changes)
        update = {"model": config, "unit": unit, "heads": ("action", "agent", "units")}
        card = translator.model.card.model_copy(update=update | ({"detector": None} if config.fusion == "none" else {}))
        model = Model.create(card, vocabularies or translator.model.vocabularies, translator.model.languages)
        for parameter in model.network.parameters():
            if parameter.ndim == 2:
                torch.nn.init.normal_(parameter, std=0.3)
        model.network.eval()
        return Translator(model)

    return make


@pytest.fixture(scope="session")
def segmenting_model(tiny_model, shapes, shape_features, tmp_path_factory):
    """`tiny_model` with a segmenter."""
    from mmsimt.experiment.run import train

    overrides = [f"systems.gsimt.init={tiny_model}", "systems.gsimt.policy=gsimt", f"features.file={shape_features}"]
    overrides += [f"systems.gsimt.training.{each}" for each in ("objective=segmenter", "epochs=3")]
    overrides += [f"data.root={shapes}", "systems.gsimt.model.image_dropout=0.1"]
    return train(load_experiment("configs/demo.yaml", overrides), tmp_path_factory.mktemp("segmenter"), "gsimt", "cpu")


@pytest.fixture(scope="session")
def recognizer():
    from mmsimt import Recognizer

    return Recognizer.load("hf:openai/whisper-tiny", "cpu")


@pytest.fixture(scope="session")
def speech(tmp_path_factory):
    """Two sentences of the drawn corpus, spoken by Piper, each alone and in `talk.wav` with silence around them."""
    from mmsimt.stages.audio import read_audio
    from mmsimt.stages.speaker import writing_wav
    from mmsimt.stages.voices import load_voice

    folder, voice = tmp_path_factory.mktemp("speech"), load_voice(None, "en")
    voice._settings = functools.partial(voice._settings, noise_scale=0, noise_w_scale=0)  # the same sound each time
    lines, clips = ["The ball has found the big door.", "The box hides the big cup now."], []
    for number, line in enumerate(lines):
        with writing_wav(folder / f"{number}.wav", voice.rate) as write:
            write(voice.say([], [line], [], 0.9))
        clips.append(np.concatenate(list(read_audio(folder / f"{number}.wav", 8000))))
    second = np.zeros(16_000, np.float32)
    samples = np.concatenate([second, clips[0], second, second, second, clips[1], second])
    with writing_wav(folder / "talk.wav", 16_000) as write:
        write((32767 * samples).astype(np.int16))
    spans = [(1, len(clips[0]) / 16_000), (4 + len(clips[0]) / 16_000, len(clips[1]) / 16_000)]
    return SimpleNamespace(
        folder=folder, talk=folder / "talk.wav", lines=lines, clips=clips, samples=samples, spans=spans
    )
