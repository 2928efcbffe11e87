"""A cut-off, foreign or edited file either opens or gives one message. It never gives a traceback."""

import contextlib
import functools
import json
import operator
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

from mmsimt import Translator
from mmsimt.evaluation.logs import read_log
from mmsimt.evaluation.report import tables
from mmsimt.evaluation.report.comparison import load_comparisons
from mmsimt_common.errors import UserError
from mmsimt_features.info import summarise
from mmsimt_features.store import FeatureStore

TESTS = Path(__file__).parent


def translate():
    Translator.load("run").translate(["a b"])


def report():
    (comparison,) = load_comparisons([Path("run")])
    return comparison.title, tables.main_table(comparison, 3), tables.points_table(comparison)


def read_features():
    store = FeatureStore("features.h5")
    return summarise(store), store.regions(0), str(store.detector)


READERS = {
    "run/run.json": translate,
    "run/models/tiny/model.json": translate,
    "run/models/tiny/source.spm": translate,
    "run/models/tiny/weights.safetensors": translate,
    "run/results/*.json": report,
    "run/results/*.log": lambda: read_log(find("run/results/*.log")),
    "features.h5": read_features,
}


def find(pattern):
    return next(Path().glob(pattern))


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(TESTS / "stored/format-1", tmp_path / "stored"))
    shutil.copy(TESTS / "features/data/version-1.h5", "features.h5")


@pytest.mark.parametrize("pattern", READERS)
def test_a_cut_off_or_foreign_file_is_refused_by_name(pattern):
    path, whole = find(pattern), find(pattern).read_bytes()
    READERS[pattern]()
    foreign = [find(other).read_bytes() for other in READERS if other != pattern]
    for content in (b"", whole[:1], whole[: len(whole) // 2], *foreign):
        path.write_bytes(content)
        with pytest.raises(UserError, match=r"run/|features\.h5"):
            READERS[pattern]()


def key_paths(tree, depth=2):
    for key, value in tree.items():
        yield (key,)
        if isinstance(value, dict) and depth:
            yield from ((key, *path) for path in key_paths(value, depth - 1))


@pytest.mark.parametrize("pattern", [pattern for pattern in READERS if pattern.endswith(".json")])
def test_a_wrong_value_under_any_key_raises_nothing_else(pattern):
    path, whole = find(pattern), find(pattern).read_bytes()
    for *parents, key in key_paths(json.loads(whole)):
        for value in (None, "x", [], {"a": 1}, -1):
            tree = json.loads(whole)
            functools.reduce(operator.getitem, parents, tree)[key] = value
            path.write_text(json.dumps(tree))
            with contextlib.suppress(UserError):
                READERS[pattern]()


@pytest.mark.parametrize("name", ["ids", "features", "counts", "boxes", "labels", "scores"])
@pytest.mark.parametrize("value", ["x", np.zeros(0), np.full(3, 99), np.zeros((3, 7))])
def test_a_dataset_of_the_wrong_shape_is_refused(name, value):
    with h5py.File("features.h5", "a") as file:
        del file[name]
        file[name] = value
    with pytest.raises(UserError, match=r"features\.h5"):
        read_features()
