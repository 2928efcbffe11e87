"""The plug-ins of `examples/`, from a config to an exported model."""

import json
import shutil
from pathlib import Path

import pytest
import safetensors.torch

import mmsimt
from examples.repetition import Repetition
from mmsimt.evaluation.logs import Instance

EXAMPLES = Path(__file__).parents[2] / "examples"
MODULES = ["examples.deeper", "examples.gated", "examples.settled", "examples.palette"]
ALLOWED = [part for module in MODULES for part in ("--plugin", module)]
REPETITION = "examples.repetition.Repetition:order=1"


@pytest.fixture(scope="module")
def run(shapes, tmp_path_factory):
    return mmsimt.run(
        EXAMPLES / "plugins.yaml", tmp_path_factory.mktemp("plugins"), {"data.root": shapes}, device="cpu"
    )


def test_each_example_is_short():
    assert max(len(path.read_text().splitlines()) for path in EXAMPLES.glob("*.py")) < 60


def test_the_learned_policy_beats_wait_k_at_less_lag(run):
    test = run.results.query("split == 'test'").set_index("policy")
    ours, theirs = test.loc["examples.settled.Settled:threshold=0.9"], test.loc["wait-k:k=2"]
    assert ours.BLEU > theirs.BLEU + 5 and ours.AL_hyp < theirs.AL_hyp
    assert test.loc["wait-k:k=5"].BLEU > 95  # only the picture gives the colour, so the detector and the fusion work


def test_the_run_records_each_plug_in_with_all_its_options(run):
    folder = run.folder / "models/translator"
    record = json.loads((folder / "record.json").read_text())
    training, model = record["config"]["training"], record["config"]["model"]
    assert (training["objective"], training["options"]) == ("examples.focal.Focal", {"gamma": 0.5})
    assert (model["fusion"], model["fusion_options"]) == ("examples.gated.Gated", {"hidden": 32})
    assert {name.split(".")[1] for name in record["plugins"]} == {"focal", "deeper", "gated", "palette"}
    assert safetensors.torch.load_file(folder / "objective.safetensors")["log_temperature"] != 0


def test_an_exported_model_translates_as_it_was_scored(run, command, shapes, tmp_path):
    assert command("export", run.folder / "models/settled", "--out", tmp_path / "model", *ALLOWED).returncode == 0
    assert json.loads((tmp_path / "model/model.json").read_text())["head_options"] == {
        "examples.settled.SettledHead": {"hidden": 32}
    }
    line, picture = (shapes / "test.en").read_text().splitlines()[0], shapes / "images/test-0.png"
    (tmp_path / "in").write_text(line)
    (expected,) = run.translator("settled").translate([line], images=[picture], tokenized=True)
    arguments = "translate", tmp_path / "model", "--input", tmp_path / "in", "--image", picture, "--tokenized"
    assert command(*arguments, *ALLOWED).stdout == expected.text + "\n"
    assert command(*arguments, "--plugin", "examples").stdout == expected.text + "\n"
    for missing in MODULES:
        refusal = command(
            *arguments, *(part for module in MODULES if module != missing for part in ("--plugin", module))
        )
        assert refusal.returncode == 1 and f"--plugin {missing}" in refusal.stderr and not refusal.stdout


def test_a_metric_is_reported_and_added_later_without_decoding(run, command, shapes, tmp_path, monkeypatch):
    assert REPETITION in run.report.read_text() and "ter" in (run.folder / "report/main.csv").read_text()
    monkeypatch.setattr("mmsimt.Translator.sweep", None)
    out = shutil.copytree(run.folder, tmp_path / "run")
    results = mmsimt.run(EXAMPLES / "plugins.yaml", out, {"data.root": shapes, "metrics": ["chrf++"]}).results
    assert results["chrf++"].between(30, 100).all() and "ter" not in results
    scored = command("score", results.log[0], "--json", "--metric", "chrf++", "--metric", REPETITION)
    assert json.loads(scored.stdout)["chrf++"] == results["chrf++"][0]
    assert json.loads(scored.stdout)[REPETITION] == run.results[REPETITION][0]


def test_the_example_metric_on_a_worked_example():
    texts = ["a b a b", "c", ""]
    instances = [
        Instance(index=0, source="a", source_length=1, prediction=text, prediction_length=0, delays=[])
        for text in texts
    ]
    assert Repetition().corpus(instances) == 25 and Repetition(order=2).corpus(instances) == pytest.approx(100 / 3)


def test_a_later_run_starts_from_the_model_once_its_plug_ins_are_allowed(run, tiny_config, shapes, tmp_path):
    changes = {"systems.only.init": run.folder / "models/settled", "model": None, "features.images": shapes / "images"}
    with pytest.raises(mmsimt.UserError, match=r"--plugin examples\.deeper"):
        mmsimt.run(tiny_config, tmp_path, changes)
    child = mmsimt.run(tiny_config, tmp_path, changes, plugins="examples").translator().model
    assert child.card.model.fusion_options == {"hidden": 32} and child.card.heads == ("examples.settled.SettledHead",)
