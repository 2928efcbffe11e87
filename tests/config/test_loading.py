import subprocess
import sys

import pytest

from mmsimt.config.folders import shipped_models
from mmsimt.config.loading import SHIPPED, load_experiment
from mmsimt.experiment.run import check_reportable
from mmsimt_common.errors import UserError

MINIMAL = """\
data:
  source: en
  target: no
  train: {source: "t.{source}", target: "t.{target}"}
  valid: {source: v.en, target: v.no}
training: {learning_rate: 1e-3}
systems:
  second: {init: first, training: {objective: lattice}}
  first: {model: {width: 64}, training: {epochs: 3}}
"""


@pytest.fixture
def config(tmp_path):
    path = tmp_path / "mine.yaml"
    path.write_text(MINIMAL)
    return path


def test_yaml_traps_are_avoided(config):
    system = load_experiment(config).systems["first"]
    assert system.data.target == "no" and system.training.learning_rate == 0.001
    assert system.data.path(system.data.train.target[0]).name == "t.no"


def test_a_system_inherits_the_model_but_not_the_training_of_its_start(config):
    second = load_experiment(config, ["training.epochs=7"]).systems["second"]
    assert (second.model.width, second.training.epochs) == (64, 7)


def test_a_system_can_name_the_configs_folder(config):
    config.write_text(MINIMAL + '  third: {data: {root: "{config}/text"}, features: {file: "{config}/a.h5"}}\n')
    third, folder = load_experiment(config).systems["third"], config.resolve().parent
    assert (third.data.root, third.features.file) == (folder / "text", folder / "a.h5")


def test_null_removes_an_inherited_curve():
    removed = load_experiment("configs/demo-rivals.yaml", ["systems.hmt.curves={HMT: null, Other: hmt}"])
    assert removed.systems["hmt"].curves == {"Other": ("hmt",)}


def test_a_variant_states_only_what_differs(config):
    variant = config.with_name("variant.yaml")
    variant.write_bytes(b"\xef\xbb\xbfbase: mine.yaml\r\ndata: {target: fr}\r\nsystems: {second: null}")
    (system,) = load_experiment(variant).systems.values()
    assert (system.data.source, system.data.target, system.model.width) == ("en", "fr", 64)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("training.epoch=3", r"training: Unknown key 'epoch'. Did you mean 'epochs'\?"),
        ("trainng.epochs=3", r"Did you mean 'training'\?"),
        ("systems.first.model.widht=3", r"systems\.\w+\.model: Unknown key 'widht'. Did you mean 'width'"),
        ("training.epochs=many", "training.epochs: .*'many'"),
        ("training.learning_rate=nan", "training.learning_rate"),
        ("model.heads=5", "multiple of heads"),
        ("model.fusion=concat", "features.images=FOLDER"),
        ("model.architecture=gru", "needs model.architecture: transformer"),
        ("systems.first.init=second", "starts from itself"),
        ("systems.second.init=null", "needs init"),
        ("systems.a/b={}", "a/b"),
        ("systems=3", "systems: must map"),
        ("epochs", "KEY=VALUE"),
    ],
)
def test_a_mistake_names_its_key(config, override, message):
    with pytest.raises(UserError, match=message):
        load_experiment(config, [override])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MINIMAL + "training: {}\n", "line 10: the key 'training' is repeated"),
        ("data:\n\tsource: en", "line 2"),
        ("- a list", "must be a mapping"),
        ("base: mine.yaml", "its own base"),
        ("[" * 5000, "not a YAML config"),
        ("a: &a {b: *a}\ndata: *a", "mine.yaml"),
        ("data: !!python/object/apply:os.getcwd []", "line 1"),
    ],
    ids=range(7),
)
def test_a_bad_file_is_named(config, text, message):
    config.write_text(text)
    with pytest.raises(UserError, match=message):
        load_experiment(config)


@pytest.mark.parametrize(
    "path", [path for path in sorted(SHIPPED.rglob("*.yaml")) if path.name != "data.yaml"], ids=str
)
def test_shipped_configs_are_valid_from_any_folder(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    experiment = load_experiment(f"configs/{path.relative_to(SHIPPED)}", ["features.images=pictures"])
    check_reportable(experiment)
    known = {*experiment.systems, *shipped_models(), "hf:google-t5/t5-small"}
    assert all(parent in known for system in experiment.systems.values() for parent in system.parents)
    assert not any(map(experiment.ignored_option, experiment.systems))


@pytest.mark.parametrize("arguments", ["--help", "features extract --help", "run nowhere.yaml --out x", "translate x"])
def test_help_and_early_errors_do_not_import_torch(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "mmsimt", *arguments.split()]
    finished = subprocess.run(command, capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in finished.stderr.splitlines()}
    assert "typer" in imported and "torch" not in imported
    assert "Traceback" not in finished.stderr
