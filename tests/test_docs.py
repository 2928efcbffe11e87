"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from mmsimt.config import schema

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_python_examples_run(page, demo_run, shape_features, shapes, tmp_path, monkeypatch):
    shutil.copy(shape_features, tmp_path / "flickr.h5")
    shutil.copy(next((demo_run / "results").glob("*.log")), tmp_path / "instances.log")
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in blocks(page, "python"):
        exec(block, names)
        # A comment of the form `# -> value` states what its line gives.
        for expression, value in re.findall(r"^print\((.*)\) +# -> (.*)$", block, re.M):
            assert str(eval(expression, names)) == value
    if page.name == "lattice.md":
        assert names["loss"].isfinite() and names["action"].weight.grad.any()
        assert not names["states"].grad[~names["real"]].any()


def test_your_own_policy_goes_from_a_file_to_a_latex_table(command, shapes, tmp_path, monkeypatch):
    (example,), (commands,) = blocks("docs/policies.md", "python"), blocks("docs/policies.md", "sh")
    assert len(example.splitlines()) < 30
    (tmp_path / "margin.py").write_text(example)
    for language in ("en", "de"):
        shutil.copy(shapes / f"valid.{language}", tmp_path / f"test.{language}")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    for line in commands.replace("\\\n", "").splitlines():
        assert command(*shlex.split(line)[1:]).returncode == 0
    assert re.search(r"margin\.Margin.* p = ", (tmp_path / "report/gains.tex").read_text())


def test_your_own_data_example_runs(command, shapes, tmp_path, monkeypatch):
    (tmp_path / "mine.yaml").write_text(blocks("docs/data.md", "yaml")[0])
    (corpus := tmp_path / "corpus").mkdir()
    (corpus / "pictures").symlink_to(shapes / "images")
    for split in ("train", "valid", "test"):
        for theirs, ours in (("en", "en"), ("de", "nl"), ("images", "images")):
            shutil.copy(shapes / f"valid.{theirs}", corpus / f"{split}.{ours}")
    monkeypatch.chdir(tmp_path)
    quick = "features.detector=tiny", "training.epochs=1", "model.width=16", "model.feed_forward=16"
    assert "GSiMT" in command("run", "mine.yaml", *quick, "--out", "runs/mine").stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_every_config_key_is_documented():
    page = (ROOT / "docs/configs.md").read_text()
    sections = [kind for kind in schema.Section.__subclasses__() if kind.__module__ == schema.__name__]
    assert [key for kind in sections for key in kind.model_fields if not re.search(rf"[`.]{key}[`.]", page)] == []
