import json
import multiprocessing
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

import h5py
import numpy as np
import pytest

from mmsimt_common.errors import UserError
from mmsimt_features.record import DetectorRecord
from mmsimt_features.store import FeatureStore, Regions
from mmsimt_features.writer import Header, Row, write_store

RECORD = DetectorRecord("tiny", "none", {"size": 64}, 5)
COUNTS = {"b.jpg": 36, "größe.png": 0, "COCO_val2014_000000000042.jpg#7": 1, "1000": 35, "117071": 2}


def write(path, counts=COUNTS):
    random = np.random.default_rng(0)
    rows = [Row(name, Regions(random.normal(size=(n, 5)), random.random((n, 4)))) for name, n in counts.items()]
    write_store(path, Header(RECORD, 36), len(rows), rows)
    return rows


@pytest.fixture
def store(tmp_path):
    write(tmp_path / "f.h5")
    return FeatureStore(tmp_path / "f.h5")


def test_h5py_alone_reads_what_was_written(tmp_path):
    rows = write(tmp_path / "f.h5")
    with h5py.File(tmp_path / "f.h5") as file:
        assert file["ids"].asstr()[:].tolist() == list(COUNTS)
        assert file["counts"][:].tolist() == list(COUNTS.values())
        assert "labels" not in file
        for features, row, count in zip(file["features"], rows, COUNTS.values(), strict=True):
            np.testing.assert_array_equal(features[:count], row.regions.features.astype(np.float16))
            assert not features[count:].any()


def test_reads_unsorted_repeated_and_absent_rows(store):
    features, counts = store.read([3, -1, 0, 3, 1])
    with h5py.File(store.path) as file:
        np.testing.assert_array_equal(features[[0, 2, 3, 4]], file["features"][:][[3, 0, 3, 1]])
    assert features.dtype == np.float16 and not features[1].any()
    assert counts.tolist() == [35, 0, 36, 35, 0]
    assert store.read([])[0].shape == (0, 36, 5)
    for row in (5, -2):
        with pytest.raises(IndexError):
            store.read([row])


def test_joins_by_id_however_it_is_spelled(store):
    expected = {
        "b.jpg#3": 0,
        "./b.jpg": 0,
        "gro\u0308ße.png": 1,
        "COCO_val2014_000000000042.jpg": 2,
        "1000.jpg": 3,
        "COCO_train2014_000000117071.jpg#367178": 4,
        "b.png": -1,
        "": -1,
    }
    assert store.rows(expected).tolist() == list(expected.values())


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("workers", ["fork", "spawn", "threads"])
def test_workers_share_one_store(store, workers):
    batches = np.random.default_rng(0).integers(-1, 5, (200, 8))
    expected = [store.read(rows)[0] for rows in batches]
    with ThreadPoolExecutor(4) if workers == "threads" else multiprocessing.get_context(workers).Pool(2) as pool:
        np.testing.assert_array_equal([features for features, _ in pool.map(store.read, batches)], expected)


def test_a_replaced_file_is_noticed(store):
    write(store.path, {"other.jpg": 3})
    with pytest.raises(UserError, match="changed while in use"):
        store.read([0])


def test_record_survives_json(store):
    assert DetectorRecord(**json.loads(json.dumps(asdict(store.detector)))) == RECORD


def test_reads_format_version_1():
    """The example holds the tiny detector's features of a red square, and of a blank page."""
    store = FeatureStore(Path(__file__).with_name("data") / "version-1.h5")
    assert (store.ids, store.counts.tolist(), store.classes) == (["blank.png", "square.png"], [0, 1], ["patch"])
    assert store.regions(1).boxes.tolist() == store.regions(1).features[:, -4:].tolist() == [[0.25, 0.25, 0.75, 0.75]]


def test_refuses_other_files(store, tmp_path):
    (tmp_path / "cut.h5").write_bytes(store.path.read_bytes()[:3000])
    (tmp_path / "text.h5").write_text("features")
    h5py.File(tmp_path / "foreign.h5", "w").close()
    with h5py.File(store.path, "r+") as file:
        file.attrs["format_version"] = 2
    for name in ("cut.h5", "text.h5", "foreign.h5", "absent.h5"):
        with pytest.raises(UserError, match=name):
            FeatureStore(tmp_path / name)
    with pytest.raises(UserError, match="format version 2"):
        FeatureStore(store.path)


@pytest.mark.parametrize("value", [np.nan, 70000])
def test_a_failed_write_leaves_the_old_file(store, value):
    before = store.path.read_bytes()
    with pytest.raises(UserError, match=r"bad\.jpg"):
        write_store(
            store.path, Header(RECORD, 1), 1, [Row("bad.jpg", Regions(np.full((1, 5), value), np.zeros((1, 4))))]
        )
    assert store.path.read_bytes() == before and list(store.path.parent.iterdir()) == [store.path]
