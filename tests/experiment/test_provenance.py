"""After any change to a finished run's inputs, its scores are those of a fresh run, or it is refused."""

import json
import shutil
import sys

import h5py
import pytest
from PIL import Image

from mmsimt import Translator
from mmsimt.evaluation.results import load_points
from mmsimt_common.errors import UserError

HEAD = "{init: only, training: {objective: lattice, pairs: 20, optimizer: adamw}}"


@pytest.fixture
def root(shapes, tmp_path):
    """A small copy of the drawn corpus, whose pictures all have one file size."""
    (tmp_path / "data/images").mkdir(parents=True)
    for split, count in (("train", 60), ("valid", 10), ("test", 10)):
        for side in ("en", "de", "images"):
            lines = (shapes / f"{split}.{side}").read_text().replace(".png", ".bmp").splitlines(keepends=True)[:count]
            (tmp_path / f"data/{split}.{side}").write_text("".join(lines))
        for number in range(count):
            Image.open(shapes / f"images/{split}-{number}.png").save(tmp_path / f"data/images/{split}-{number}.bmp")
    return tmp_path / "data"


@pytest.fixture
def pictured(go, root):
    test, model = "{source: test.en, target: test.de, images: test.images}", "{fusion: attention, image_dropout: 0.2}"
    shared = f"data.root={root}", f"data.test={test}", f"model={model}"
    return lambda features=f"{{images: {root / 'images'}, detector: tiny}}": go(*shared, f"features={features}")


def scored(out, split="test"):
    (result,) = [each for each in load_points(out) if each.point.split == split]
    return result.origin, result.log.stat().st_mtime_ns


def swap(root, split):
    shutil.copy(root / f"images/{split}-1.bmp", root / f"images/{split}-0.bmp")


def reverse_list(root, split):
    (root / f"{split}.images").write_text("\n".join((root / f"{split}.images").read_text().split()[::-1]))


def remove(root, split):
    (root / f"images/{split}-0.bmp").unlink()


@pytest.mark.parametrize("change", [swap, reverse_list, remove])
def test_other_test_pictures_are_scored_afresh_and_other_training_pictures_refused(pictured, root, change):
    out = pictured()
    weights, valid, (before, _) = (
        (out / "models/only/weights.safetensors").read_bytes(),
        scored(out, "valid"),
        scored(out),
    )
    change(root, "test")
    after, _ = scored(pictured())
    assert after.pictures != before.pictures and scored(out, "valid") == valid
    shutil.rmtree(out / "results"), shutil.rmtree(out / "features")
    assert scored(pictured())[0] == after
    assert ("9 of 10" if change is remove else "10 of 10") in (out / "report/report.md").read_text()
    change(root, "train")
    with pytest.raises(UserError, match=r"(pictures|train\.images).* has changed"):
        pictured()
    assert (out / "models/only/weights.safetensors").read_bytes() == weights


def test_a_feature_file_is_known_by_its_content(pictured, root, tmp_path):
    path = next((pictured() / "features").glob("*.h5")).rename(tmp_path / "a.h5")
    shutil.rmtree(tmp_path / "run")
    before = scored(pictured(f"{{file: {path}}}"))
    path = shutil.copy(path, tmp_path / "b.h5")
    assert scored(pictured(f"{{file: {path}}}")) == before
    with h5py.File(path, "r+") as file:
        file["features"][-1] = 0
    assert scored(pictured(f"{{file: {path}}}"))[0] != before[0]
    with h5py.File(path, "r+") as file:
        file.attrs["weights"] = "others"
    with pytest.raises(UserError, match="or their features, has changed"):
        pictured(f"{{file: {path}}}")


def test_a_policy_whose_code_or_helper_changes_is_scored_afresh(go, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    lags = []
    for k, extra in ((1, 0), (3, 0), (3, 2)):
        (tmp_path / "my_settings.py").write_text(f"K = {k}")
        code = f"class Mine(Policy):\n    def min_read(self, written):\n        return K + {extra} + written"
        (tmp_path / "my_policy.py").write_text(f"from mmsimt.policies import Policy\nfrom my_settings import K\n{code}")
        sys.modules.pop("my_policy", None), sys.modules.pop("my_settings", None)
        (result,) = load_points(go("systems.only.curves={Mine: my_policy.Mine}"))
        lags.append(result.instances()[0].delays[0])
    assert lags == [1, 3, 5]


def test_the_child_of_a_parent_that_was_trained_again_is_refused_and_leaves_the_report(go):
    out = go(f"systems.child={HEAD}")
    shutil.rmtree(out / "models/only")
    go(f"systems.child={HEAD}")  # the same training gives the same parent
    shutil.rmtree(out / "models/only")
    changed = "systems.only.training.epochs=2", f"systems.child={HEAD}"
    go(*changed, only=["only"])
    assert {result.point.system for result in load_points(out)} == {"only"}
    with pytest.raises(UserError, match=r"the model only has changed since .*child"):
        go(*changed)
    assert (out / "models/child/weights.safetensors").exists()


@pytest.mark.parametrize(
    "key", ["data.cased=extra", "systems.only.training.back_translation={model: back, text: extra}"]
)
def test_every_text_that_training_read_is_recorded(go, root, key):
    back = "systems.back={data: {source: de, target: en, train: {source: train.de, target: train.en}}, curves: {}}"
    shutil.copy(root / "test.de", root / "extra")
    go(f"data.root={root}", back, key)
    shutil.copy(root / "valid.de", root / "extra")
    with pytest.raises(UserError, match="extra has changed"):
        go(f"data.root={root}", back, key)


def test_data_may_move_and_a_default_that_changed_keeps_its_recorded_value(go, root, tmp_path):
    out = go(f"data.root={root}")
    record = json.loads((out / "run.json").read_text())
    record["config"]["systems"]["only"]["training"]["clip"] = 5.0
    (out / "run.json").write_text(json.dumps(record))
    before = scored(out, "valid")
    go(moved := f"data.root={root.rename(tmp_path / 'moved')}")
    assert json.loads((out / "run.json").read_text())["config"]["systems"]["only"]["training"]["clip"] == 5
    assert scored(out, "valid") == before
    with pytest.raises(UserError, match=r"clip was 5\.0 and is now 1\.0"):
        go(moved, "training.clip=1")


def test_an_exported_model_is_not_trained_over(go, command, tiny_model, tmp_path):
    assert command("export", tiny_model, "--out", folder := tmp_path / "run/models/only").returncode == 0
    with pytest.raises(UserError, match="did not train"):
        go()
    assert Translator.load(folder).model.digest() == Translator.load(tiny_model).model.digest()


def test_an_unfinished_run_is_not_scored_as_a_finished_one(go, command, shapes, tmp_path):
    out = go(f"systems.child={HEAD}")
    (out / "models/only/record.json").unlink()
    arguments = "evaluate", out, "--source", shapes / "valid.en", "--reference", shapes / "valid.de", "--out", tmp_path
    assert "has not ended" in command(*arguments).stderr and not load_points(tmp_path)
    assert command(*arguments, "--unfinished").returncode == 0
    assert load_points(tmp_path)[0].point.system == "wait-k (unfinished)"
    assert "has yet to train only" in command("report", out, "--out", tmp_path / "report").stdout


def test_init_gives_the_models_architecture_and_keeps_its_picture(tiny_model, translator, shapes, command, tmp_path):
    split = "{source: valid.en, target: valid.de}"
    data = f"{{root: {shapes}, source: en, target: de, train: {split}, valid: {split}}}"
    (config := tmp_path / "c.yaml").write_text(
        f"data: {data}\nsystems: {{a: {{init: {tiny_model}, training: {{epochs: 1, learning_rate: 1e-5}}}}}}"
    )
    assert command("train", config, "--out", tmp_path / "run").returncode == 0
    tuned = Translator.load(tmp_path / "run")
    assert tuned.model.card.model == translator.model.card.model
    lines, images = (
        (shapes / "test.en").read_text().splitlines()[:5],
        [shapes / f"images/test-{n}.png" for n in range(5)],
    )
    results = tuned.translate(lines, "consecutive", images, tokenized=True)
    assert [each.text for each in results] == (shapes / "test.de").read_text().splitlines()[:5]


@pytest.mark.parametrize("option", ["k: 5", "lattice: {zeta: 1}", "reward: {beta: 2}", "objective: wait-k, max_k: 2"])
def test_an_option_that_the_objective_ignores_is_refused_unless_inherited(go, option):
    with pytest.raises(UserError, match="has no effect"):
        go(f"systems.only.training={{{option}}}")
    assert load_points(go(f"training={{{option}}}", f"systems.only.training={{<<: {{{option}}}}}"))


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("seed=99999999999999999999999", "seed: "),
        ("model.encoder_layers=1000000", "encoder_layers: "),
        ("model={width: 65536, feed_forward: 65536, encoder_layers: 200}", "parameters"),
        ("training.epochs=99999999999999999999", "epochs: "),
        ("data.tokenized=false", r"train\.en is lower-cased and tokenised"),
        ("data.bleu_tokenizer=14a", "Unknown BLEU tokenizer"),
    ],
)
def test_an_absurd_or_wrong_setting_gets_a_message(go, override, message):
    with pytest.raises(UserError, match=message):
        go(override)
