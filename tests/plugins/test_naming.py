"""How a plug-in is named, checked and allowed, on modules that the tests write."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import mmsimt
from mmsimt import Translator, UserError
from mmsimt.config.loading import load_experiment

MINE = '''
from pathlib import Path

import torch

from mmsimt.models.fusions import Fusion
from mmsimt.policies import Policy
from mmsimt.training.objectives import MultiPathObjective

Path("imported").touch()
SCALE = 1.0


class Scaled(MultiPathObjective):
    """Has a matrix that no batch uses, and a count that only a checkpoint can carry over."""

    class Options(MultiPathObjective.Options):
        weight: float = 1.0

    def __init__(self, model, config):
        super().__init__(model, config)
        self.unused = torch.nn.Linear(16, 16)
        self.register_buffer("calls", torch.zeros((), dtype=torch.int64))

    def forward(self, batch):
        self.calls += 1
        return SCALE * self.options.weight * super().forward(batch)


class Blind(Fusion):
    def __init__(self, config, feature_width, pieces):
        super().__init__(config, feature_width, pieces)
        self.register_buffer("large_count", torch.tensor(100_001))


class Late(Policy):
    def min_read(self, written):
        return written + 4
'''


@pytest.fixture
def mine(tmp_path, monkeypatch):
    """Writes `mine.py` into the working folder, with these changes, and forgets that it was imported."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(old="", new=""):
        Path("mine.py").write_text(MINE.replace(old, new) if old else MINE)
        Path("imported").unlink(missing_ok=True)
        sys.modules.pop("mine", None)

    write()
    yield write
    sys.modules.pop("mine", None)


def install(folder):
    """As pip would leave it."""
    (info := folder / "mine-1.0.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: mine\nVersion: 1.0\n")
    groups = {
        "objectives": "scaled = mine:Scaled",
        "fusions": "blind = mine:Blind\nnone = mine:Blind",
        "policies": "late = mine:Late",
    }
    (info / "entry_points.txt").write_text("".join(f"[mmsimt.{group}]\n{lines}\n" for group, lines in groups.items()))
    sys.path.append(str(folder))


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"training.objective": "lattise"}, "Did you mean 'lattice'"),
        ({"training.objective": "mine.Scalled"}, "Did you mean 'Scaled'"),
        ({"training.objective": "nowhere.Scaled"}, "No module named 'nowhere'"),
        ({"training.objective": "mine.Late"}, "not a subclass of mmsimt.training.objectives.Objective"),
        ({"training": {"objective": "mine.Scaled", "options": {"wieght": 2}}}, "options: .*Did you mean 'weight'"),
        ({"training": {"objective": "mine.Scaled", "options": {"weight": "x"}}}, "options.weight: .*valid number"),
        ({"training.options.weight": 2}, "training.options: Unknown key 'weight'"),
        ({"training.head_options.hidden": 2}, "trains no head"),
        ({"model": {"architecture": "gru", "fusion": "concat"}}, "no 'concat' fusion"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(mine, tiny_config, overrides, message):
    with pytest.raises(UserError, match=message):
        mmsimt.run(tiny_config, "run", overrides)
    assert not Path("run").exists()


def test_options_that_hold_themselves_are_refused(tiny_config):
    with pytest.raises(UserError, match=r"training\.options: past the limit"):
        load_experiment(tiny_config, ["training.options=&loop {a: *loop, b: *loop}"])


def test_options_stay_with_the_part_that_they_were_given_for(mine, tiny_config):
    child = {"init": "only", "training": {"objective": "lattice"}}
    overrides = {"training": {"objective": "mine.Scaled", "options": {"weight": "2"}}, "systems.child": child}
    systems = load_experiment(tiny_config, overrides).systems
    assert (systems["only"].training.options, systems["child"].training.options) == ({"weight": 2.0}, {})


def test_a_model_needs_no_objective_but_knows_when_its_code_has_changed(mine, tiny_config):
    import importlib

    sys.path.append(".")
    overrides = {"training.objective": importlib.import_module("mine").Scaled}
    mmsimt.run(tiny_config, "run", overrides)
    mine("written + 4", "written + 5  # another class's business")
    assert Translator.load("run").translate(["the ball"]) and not Path("imported").exists()
    mmsimt.run(tiny_config, "run", overrides)
    mine("SCALE = 1.0", "SCALE = 2.0")
    with pytest.raises(UserError, match=r"the code of mine\.Scaled has changed"):
        mmsimt.run(tiny_config, "run", overrides)


def test_an_installed_plug_in_has_a_short_name_and_needs_no_permission(
    mine, command, tiny_config, shape_features, tmp_path
):
    install(tmp_path / "site")
    overrides = {"training.objective": "scaled", "model": {"fusion": "blind", "image_dropout": 0.5}}
    mmsimt.run(tiny_config, "run", overrides | {"features.file": shape_features, "systems.only.policy": "late"})
    assert command("export", "run", "--out", "model").returncode == 0
    translator = Translator.load("model")
    assert translator.translate(["the ball has found the door"])[0].delays[0] >= 4
    assert translator.model.network.fusion.large_count == 100_001
    assert load_experiment(tiny_config).systems["only"].model.fusion_class.__name__ == "NoFusion"
    sys.path.remove(str(tmp_path / "site"))
    with pytest.raises(UserError, match=r"Unknown fusion 'blind'.* package installed"):
        Translator.load("model")


@pytest.mark.parametrize("where", ["architecture", "fusion", "head", "policy", "detector"])
def test_a_model_folder_cannot_make_us_import_code(mine, command, tiny_model, tiny_config, shapes, where):
    path = shutil.copytree(tiny_model, Path("model")) / "model.json"
    card = json.loads(path.read_text())
    holder, key = {
        "head": (card["heads"], 0),
        "policy": (card["pairs"][0], where),
        "detector": (card["detector"], "name"),
    }.get(where, (card["model"], where))
    holder[key] = "mine.Late"
    path.write_text(json.dumps(card))
    picture, text = shapes / "images/test-0.png", shapes / "valid.en"
    commands = [
        ("translate", "model", "--input", text, "--image", picture),
        ("translate", "model", "--input", text, "--image", picture, "--plugin", "json"),
        ("inspect", "model", "--source", "The ball.", "--image", picture, "--out", "lattice.png"),
        (
            "run",
            tiny_config,
            "model=null",
            "systems.only={init: model, training: {objective: segmenter}}",
            "--out",
            "run",
        ),
    ]
    for arguments in commands:
        assert "--plugin mine" in command(*arguments).stderr
    assert not Path("imported").exists()


def test_a_run_folder_cannot_make_us_import_code(mine, command, tiny_config):
    mmsimt.run(tiny_config, "run")
    record = json.loads(Path("run/run.json").read_text())
    record["config"]["systems"]["only"]["training"]["objective"] = "mine.Scaled"
    Path("run/run.json").write_text(json.dumps(record))
    assert "training.objective was 'mine.Scaled'" in command("run", tiny_config, "--out", "run").stderr
    assert command("report", "run", "--out", "report").returncode == 0 and len(mmsimt.Run("run").results)
    assert not Path("imported").exists()


def test_two_processes_train_a_plug_in_with_an_unused_parameter(mine, tiny_config):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
    command = ["--nproc-per-node", "2", "-m", "mmsimt", "train", tiny_config, "training.objective=mine.Scaled"]
    subprocess.run([*torchrun, *command, "--device", "cpu", "--out", "run"], check=True, timeout=300)
    assert Path("run/models/only/objective.safetensors").exists()
