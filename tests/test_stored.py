"""What a release stored must open in every later one. The feature file's example is tested with the store."""

import json
import shutil
from pathlib import Path

import pytest


@pytest.fixture(params=sorted((Path(__file__).parent / "stored").iterdir()), ids=lambda path: path.name)
def stored(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "stored"))


@pytest.mark.usefixtures("stored")
def test_its_model_translates_and_its_results_are_reported(command):
    assert command("translate", "run", "--input", "t.en").stdout == Path("t.de").read_text()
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
