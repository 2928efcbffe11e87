"""The manual's examples run, and its links lead somewhere."""

import gzip
import re
import shlex
import shutil
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest

from mmsimt.config import schema
from mmsimt.config.loading import load_experiment
from mmsimt.data import downloads
from mmsimt_features.store import FeatureStore
from scripts.api_reference import reference

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_python_examples_run(page, demo_run, shape_features, shapes, speech, tmp_path, monkeypatch):
    shutil.copy(speech.talk, tmp_path)
    shutil.copy(shape_features, tmp_path / "flickr.h5")
    shutil.copy(next((demo_run / "results").glob("*.log")), tmp_path / "instances.log")
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in blocks(page, "python"):
        exec(block.replace("whisper-base", "whisper-tiny").replace("t5-small-en-de", "multi30k-en-de"), names)
        # A comment of the form `# -> value` states what its line gives.
        for expression, value in re.findall(r"^print\((.*)\) +# -> (.*)$", block, re.M):
            assert str(eval(expression, names)) == value
    if page.name == "lattice.md":
        assert names["loss"].isfinite() and names["action"].weight.grad.any()
        assert not names["states"].grad[~names["real"]].any()


def test_your_own_policy_goes_from_a_file_to_a_latex_table(command, shapes, tmp_path, monkeypatch):
    (example,), (commands, learned) = blocks("docs/own-method.md", "python"), blocks("docs/own-method.md", "sh")
    assert len(example.splitlines()) < 30
    (tmp_path / "margin.py").write_text(example)
    for language in ("en", "de"):
        shutil.copy(shapes / f"valid.{language}", tmp_path / f"test.{language}")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    for line in commands.replace("\\\n", "").splitlines():
        assert command(*shlex.split(line)[1:]).returncode == 0
    assert re.search(r"margin\.Margin.* p = ", (tmp_path / "report/gains.tex").read_text())
    shutil.copy(ROOT / "examples/settled.py", tmp_path)
    (tmp_path / "mine.yaml").write_text(blocks("docs/own-method.md", "yaml")[0])
    quick = f"data.root={shapes}", f"features.images={shapes}/images", "training.epochs=1", "training.pairs=100"
    assert "Settled" in command(*shlex.split(learned)[1:], *quick).stdout


def test_the_plug_in_examples_go_from_a_config_to_translations(command, shapes, tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    run, export, translate = (shlex.split(line)[1:] for line in blocks("docs/plugins.md", "sh")[0].splitlines())
    assert "Settled" in command(*run, "training.epochs=1", "training.pairs=100").stdout
    assert command(*export).returncode == 0 and command(*translate).stdout.count("\n") == 200


def test_your_own_data_goes_from_two_files_to_translations(command, shapes, tmp_path, monkeypatch):
    (tmp_path / "mine.yaml").write_text(blocks("docs/data.md", "yaml")[0])
    (tmp_path / "pictures").symlink_to(shapes / "images")
    for theirs, ours in (("en", "en"), ("de", "nl"), ("images", "images")):
        shutil.copy(shapes / f"valid.{theirs}", tmp_path / f"all.{ours}")
    monkeypatch.chdir(tmp_path)
    split, run, translate = (shlex.split(line)[1:] for line in blocks("docs/tutorial.md", "sh"))
    quick = "features.detector=tiny", "training.epochs=1", "model.width=16", "model.feed_forward=16"
    assert command(*split).stdout == "corpus/config.yaml\n"
    assert "GSiMT" in command(*run, *quick).stdout
    assert command(*translate).stdout.count("\n") == 10
    assert all((tmp_path / "runs/mine/report" / name).exists() for name in ("curves.pdf", "main.tex", "images.tex"))
    same = f"data.root={tmp_path}/corpus", f"features.images={shapes}/images", "data.tokenized=true"
    assert load_experiment("mine.yaml", same) == load_experiment("corpus/config.yaml")


def test_published_features_compare_gsimt_with_dec_od(command, shapes, shape_features, tmp_path, monkeypatch):
    """The drawn corpus, under the names that Multi30K and its bottom-up features have."""
    monkeypatch.chdir(tmp_path)
    store, root = FeatureStore(shape_features), Path("multi30k")
    for folder in ("tok", "raw", "image_splits"):
        (root / folder).mkdir(parents=True)
    (root / "raw/train.de.gz").write_bytes(gzip.compress(b"Die Kugel\n"))
    with tarfile.open("multi30k_butd_features.tar.bz2", "w:bz2") as archive:
        for ours, theirs in (("test", "train"), ("valid", "val"), ("valid", "test_2016_flickr")):
            for language in ("en", "de"):
                shutil.copy(shapes / f"{ours}.{language}", root / f"tok/{theirs}.lc.norm.tok.{language}")
            names = shutil.copy(shapes / f"{ours}.images", root / f"image_splits/{theirs}.txt").read_text().split()
            np.savez(member := f"{theirs.replace('val', 'valid')}_obj36.npz", features=store.read(store.rows(names))[0])
            archive.add(member)
    _, imports, run = (
        shlex.split(line) for line in blocks("docs/features.md", "sh")[0].replace("\\\n", "").splitlines()
    )
    monkeypatch.setattr(downloads, "fetch", lambda *_, **__: root)
    assert command(*[part.replace("$D", "multi30k") for part in imports[1:]]).returncode == 0
    quick = "training.epochs=1", "model.width=16", "model.feed_forward=16", "systems.dec-od.model.width=16"
    quick += ("systems.gsimt.training.epochs=1", "systems.dec-od.curves={DEC-OD: wait-k:k=1/9}")
    table = command(*run[1:], *quick).stdout
    assert "GSiMT" in table and "DEC-OD" in table
    assert {path.name for path in Path("runs/butd/models").iterdir()} == {"gsimt", "multi-path", "dec-od"}
    assert "imported:" in Path("runs/butd/models/dec-od/model.json").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_every_config_key_is_documented():
    page = (ROOT / "docs/configs.md").read_text()
    sections = [kind for kind in vars(schema).values() if isinstance(kind, type) and issubclass(kind, schema.Options)]
    assert [key for kind in sections for key in kind.model_fields if not re.search(rf"[`.]{key}[`.]", page)] == []


def test_the_reference_is_that_of_todays_docstrings():
    assert (ROOT / "docs/api.md").read_text() == reference(), "Run: python scripts/api_reference.py > docs/api.md"
