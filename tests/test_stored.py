"""What a release stored must open in every later one. The feature file's example is tested with the store."""

import json
import shutil
from pathlib import Path

import pytest
import torch

from mmsimt import Translator
from mmsimt.config.loading import load_experiment
from mmsimt.evaluation.results import load_points
from mmsimt.experiment.systems import Systems
from mmsimt.training.checkpoints import load_checkpoint
from mmsimt_common.processes import ALONE


@pytest.fixture(params=sorted((Path(__file__).parent / "stored").iterdir()), ids=lambda path: path.name)
def stored(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "stored"))


@pytest.mark.usefixtures("stored")
def test_its_model_translates_and_its_results_are_reported(command):
    assert command("translate", "run", "--input", "t.en", "--pair", "en-de").stdout == Path("t.de").read_text()
    assert "consecutive" in command("report", "run", "--out", "report").stdout


@pytest.mark.usefixtures("stored")
def test_its_run_goes_on_without_training_again(command):
    weights = Path("run/models/tiny/weights.safetensors").read_bytes()
    finished = command("run", "tiny.yaml", "systems.tiny.curves={More: wait-k}", "--out", "run")
    assert "More" in finished.stdout and "Training" not in finished.stderr
    assert Path("run/models/tiny/weights.safetensors").read_bytes() == weights


@pytest.mark.usefixtures("stored")
def test_a_run_folder_of_a_later_release_is_refused(command):
    Path("run/run.json").write_text(json.dumps({"format": 99}))
    for arguments in ("run tiny.yaml --out run", "translate run --input t.en"):
        assert "format 99" in command(*arguments.split()).stderr


@pytest.fixture
def first_format(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / "stored/format-1", tmp_path / "stored"))


@pytest.mark.usefixtures("first_format")
def test_a_model_of_format_1_still_takes_its_pictures(command):
    pictures = "--features", "t.h5", "--image-list", "t.images"
    assert command("translate", "stopped", "--input", "t.en", *pictures).stdout == Path("t.de").read_text()
    (result,) = load_points(Path("stopped"))
    assert Translator.load("stopped").model.digest() == result.origin.model


@pytest.mark.usefixtures("first_format")
def test_a_checkpoint_of_format_1_resumes_with_each_weights_own_moments(command):
    folder = Path("stopped/models/concat")
    weights, adamw = torch.load(folder / "checkpoint.pt")["parts"][:2]
    first_vector = adamw["state"][adamw["param_groups"][1]["params"][0]]["exp_avg"]
    trainer = Systems(load_experiment("pictured.yaml"), Path("stopped"), ALONE, torch.device("cpu")).trainer(
        "concat", {}
    )
    load_checkpoint(folder / "checkpoint.pt", trainer.objective, trainer.optimizers)
    absent = trainer.model.network.fusion.absent_image
    assert absent.equal(weights["absent_image"]) and trainer.optimizers[0].state[absent]["exp_avg"].equal(first_vector)
    finished = command("run", "pictured.yaml", "--out", "stopped")
    assert "Resuming" in finished.stderr and "Training gru" not in finished.stderr and "concat" in finished.stdout


@pytest.mark.usefixtures("first_format")
def test_a_report_without_a_manifest_counts_as_ours(command):
    shutil.copy("report/main.tex", "report/gains.tex")
    assert command("report", "run", "--out", "report").returncode == 0
    assert not Path("report/gains.tex").exists()
