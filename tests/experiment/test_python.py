"""Experiments from Python, several test sets, and a run that can be followed."""

import csv
import io
import json
import logging
import re
import shutil
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
import sacrebleu
from safetensors.torch import load_file

import mmsimt
from mmsimt.config.loading import SHIPPED, load_experiment
from mmsimt.data import downloads
from mmsimt.training.loop import Trainer
from mmsimt_common import progress

FILES = {"source": "test.en", "target": "test.de"}


def test_results_have_a_row_for_each_point_and_translator_gives_the_same(demo_run, shapes):
    run = mmsimt.run("configs/demo.yaml", str(demo_run), device="cpu")
    rows = run.results.query("system == 'GSiMT' and split == 'test' and image == 'none'")
    assert sorted(rows.policy) == [f"gsimt:threshold={each}" for each in (0.1, 0.5, 0.9)]
    row = rows.iloc[0]
    sources, references = ((shapes / f"test.{side}").read_text().splitlines() for side in ("en", "de"))
    texts = [each.text for each in run.translator(row.model).translate(sources, row.policy, tokenized=True)]
    assert sacrebleu.corpus_bleu(texts, [references], tokenize="none", force=True).score == pytest.approx(row.BLEU)
    assert mmsimt.Run(demo_run).results.equals(run.results)
    with pytest.raises(mmsimt.UserError, match="Did you mean 'gsimt'"):
        run.translator("gsmit")
    with pytest.raises(mmsimt.UserError, match="seed 2"):
        run.translator("gsimt", seed=2)


def test_the_report_gives_each_systems_size_and_training_time(demo_run):
    costs = {row["system"]: row for row in csv.DictReader((demo_run / "report/costs.csv").open())}
    weights = load_file(demo_run / "models/gsimt/weights.safetensors")
    assert int(costs["GSiMT"]["parameters"]) == sum(each.numel() for each in weights.values())
    own = [float(costs[label]["seconds"]) for label in ("GSiMT", "Wait-k")]
    assert float(costs["GSiMT"]["total_seconds"]) == pytest.approx(sum(own)) and min(own) > 0
    assert "Size and training time" in (demo_run / "report/report.html").read_text()


def test_a_test_set_is_added_to_a_finished_run_and_its_seeds_are_combined(tiny_config, tmp_path, monkeypatch):
    mmsimt.run(tiny_config, tmp_path, {"repeats": 2})
    monkeypatch.setattr(Trainer, "fit", None)
    sets = {2017: FILES, "other": {"source": "valid.en", "target": "valid.de"}, "french": FILES | {"pairs": "en-fr"}}
    run = mmsimt.run(tiny_config, tmp_path, {"repeats": 2, "data.test_sets": sets})
    assert run.results.groupby("split").seed.apply(list).to_dict() == {
        key: [1, 2] for key in ("2017", "other", "valid")
    }
    for row in csv.DictReader((tmp_path / "report/overview.csv").open()):
        seeds = run.results[run.results.split == row["comparison"].split()[1]]
        assert (float(row["BLEU"]), row["seeds"]) == (
            pytest.approx(seeds.BLEU.mean()),
            "2",
        )
    with pytest.raises(mmsimt.UserError, match="'valid' is the name of another split"):
        mmsimt.run(tiny_config, tmp_path, {"data.test_sets.valid": FILES})


def test_a_test_set_has_its_own_pictures_or_does_without(demo_run, shapes, shape_features, tmp_path):
    out = shutil.copytree(demo_run, tmp_path / "run")
    (folder := tmp_path / "pictures").mkdir()
    for number in range(200):  # under the names of the training pictures, which they must not be taken for
        shutil.copy(shapes / f"images/test-{number}.png", folder / f"train-{number}.png")
    (out / "shapes/renamed").write_text("".join(f"train-{number}.png\n" for number in range(200)))
    sets = {"own": FILES | {"images": "renamed", "pictures": folder}, "plain": FILES}
    sets["file"] = FILES | {"images": "test.images", "pictures": shape_features}
    results = mmsimt.run("configs/demo.yaml", out, {"data.test_sets": sets}, systems="gsimt").results
    bleu = results.query("policy == 'gsimt:threshold=0.5'").set_index(["split", "image"]).BLEU
    assert bleu["own", "right"] == bleu["file", "right"] == bleu["test", "right"] > bleu["test", "none"] + 10
    assert bleu["plain"].to_dict() == {"none": bleu["test", "none"]}
    with pytest.raises(mmsimt.UserError, match=r"test_sets\.plain needs `images`"):
        mmsimt.run("configs/demo.yaml", out, {"data.test_sets": sets}, systems="dec-od")


def test_the_later_multi30k_sets_are_in_one_config_that_no_other_starts_from(shapes, tmp_path, monkeypatch):
    """On stand-ins: the drawn corpus under their names."""
    assert [
        path.name for path in SHIPPED.rglob("*.yaml") if re.search("later-tests|test_201[78]", path.read_text())
    ] == ["later-tests.yaml"]
    known, asked = (Path(downloads.__file__).parent / "multi30k.sha256").read_text().split(), set()

    def fetch(_, files):
        for name in set(files) - asked:
            assert name in known
            (tmp_path / name).parent.mkdir(exist_ok=True)
            side = "images" if name.endswith(".txt") else "en" if name.endswith(".en") else "de"
            start = 20 * len(name.rpartition(".")[0]) % 170  # each set has its own sentences
            lines = (shapes / f"test.{side}").read_text().splitlines(keepends=True)
            (tmp_path / name).write_text("".join(lines[start : start + 20]))
        asked.update(files)
        return tmp_path

    monkeypatch.setattr(downloads, "fetch", fetch)
    others = load_experiment("configs/multi30k/later-tests.yaml", {"features.images": shapes}).systems
    small = {"width": 16, "feed_forward": 16, "encoder_layers": 1, "target_layers": 1, "joiner_layers": 1}
    overrides = {"systems": dict.fromkeys(others) | {"tiny": {"training": {"epochs": 1}}}, "model": small}
    overrides |= {"data": {"vocabulary": 100, "cased": None, "train": {"images": []}}}
    results = mmsimt.run(
        "configs/multi30k/later-tests.yaml", tmp_path / "run", overrides | {"report": {"baseline": None}}
    ).results
    assert results.groupby("split").pair.apply(" ".join).to_dict() == {
        "flickr2017": "en-de en-fr",
        "mscoco2017": "en-de en-fr",
        **dict.fromkeys(("flickr2018", "test", "valid"), "en-cs en-de en-fr"),
    }


def test_a_wanted_lag_chooses_the_default_threshold_on_validation(demo_run, tiny_config, tmp_path):
    system = {"init": demo_run / "models/translator", "training": {"objective": "lattice", "epochs": 4}, "lag": 2.5}
    run = mmsimt.run(tiny_config, tmp_path, {"model": None, "systems.only": system})
    (row,) = run.results.itertuples()
    assert row.policy == run.translator().model.direction.policy != "gsimt" and row.AL_hyp == pytest.approx(
        2.5, abs=0.35
    )
    with pytest.raises(mmsimt.UserError, match="either policy or lag"):
        mmsimt.run(tiny_config, tmp_path, {"systems.only": system | {"policy": "gsimt"}})


def test_a_dry_run_prints_the_plan_and_writes_nothing(command, demo_run, tmp_path):
    fresh = command("run", "configs/demo.yaml", "--dry-run", "--out", tmp_path / "new").stdout
    done = command("run", "configs/demo.yaml", "--dry-run", "repeats=2", "--out", demo_run).stdout
    assert not (tmp_path / "new").exists() and not (demo_run / "models/gsimt.2").exists()
    assert re.findall(r"^(\S+) .* to train", fresh, re.M) == ["translator", "gsimt", "dec-od"]
    assert re.findall(r"^(\S+) .* to train", done, re.M) == ["translator.2", "gsimt.2", "dec-od.2"]
    for name in ("translator", "gsimt", "dec-od"):
        exact = json.loads((demo_run / "models" / name / "record.json").read_text())["parameters"]
        guess = re.search(rf"^{name} .* about ([\d,]+)", fresh, re.M)[1]
        assert re.search(rf"^{name} .* {exact:,} .* trained", done, re.M)
        assert int(guess.replace(",", "")) == pytest.approx(exact, rel=0.15)
    assert (
        "no file" in command("run", "configs/own.yaml", f"data.root={tmp_path}", "--dry-run", "--out", tmp_path).stderr
    )


def test_a_log_shows_the_plan_first_and_goes_on_through_a_slow_step(command, tiny_config, tmp_path, monkeypatch):
    monkeypatch.setattr(progress, "LINE_SECONDS", 0.02)
    monkeypatch.setattr(progress, "POLL_SECONDS", 0.01)
    for owner, name in ((Trainer, "_checkpoint"), (mmsimt.data.corpus, "sample")):
        slow = getattr(owner, name)
        monkeypatch.setattr(
            owner, name, lambda *each, slow=slow, **keywords: time.sleep(0.05) or slow(*each, **keywords)
        )
    shown = command("run", tiny_config, "training.epochs=2", "--out", tmp_path).stderr
    assert shown.startswith("The plan for") and "\x1b" not in shown and "\r" not in shown
    assert "Learning subwords, 0:00:0" in shown
    assert len(re.findall(r"only, epoch 1 of 2, loss \d\.\d+: \d+/\d+, 0:00:\d\d left", shown)) > 1


def test_a_notebook_gets_one_line_that_changes(tiny_config, tmp_path, monkeypatch, capsys):
    cells = []

    def display(bundle, raw, display_id):
        cells.append([])
        return SimpleNamespace(update=lambda bundle, raw, own=cells[-1]: own.append(bundle["text/plain"]))

    monkeypatch.setitem(sys.modules, "IPython.display", SimpleNamespace(display=display))
    monkeypatch.setattr(progress, "_console", lambda: progress.Console(file=io.StringIO(), force_jupyter=True))
    monkeypatch.setattr(logging.getLogger("mmsimt"), "propagate", False)
    monkeypatch.setattr(logging.getLogger("mmsimt"), "level", logging.NOTSET)
    mmsimt.run(tiny_config, tmp_path)
    assert re.fullmatch(r"only, epoch 1 of 1, loss .*: (\d+)/\1 in 0:00:\d\d", cells[-1][-1])
    assert "validation BLEU" in capsys.readouterr().err and not logging.getLogger("mmsimt").handlers
