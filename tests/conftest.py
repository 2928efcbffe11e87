import logging
import subprocess
import sys

import pytest
import torch

from mmsimt import Translator
from mmsimt.config.loading import load_experiment
from mmsimt.experiment.run import run


@pytest.fixture(autouse=True, scope="session")
def one_thread():
    """The models here are too small to gain from more, and lose much when cores are shared."""
    torch.set_num_threads(1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OMP_NUM_THREADS", "1")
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
