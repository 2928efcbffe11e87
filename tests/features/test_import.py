import gzip
import tarfile
import tracemalloc
from base64 import b64encode

import h5py
import numpy as np
import pytest

from mmsimt_common.errors import UserError
from mmsimt_features import importers
from mmsimt_features.importers import import_features
from mmsimt_features.store import FeatureStore

NAMES = ["30.jpg", "10.jpg", "20.jpg"]


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.setattr(importers, "SHARD_BYTES", 100)
    (tmp_path / "val.txt").write_bytes("\r\n".join(NAMES).encode("utf-8-sig"))


def numbers(*shape, seed=0):
    return np.random.default_rng(seed).random(shape).astype(np.float32)


def bottom_up(path, seed=0, save=np.savez, dtype=np.float32, **changes):
    arrays = {
        "features": (numbers(3, 4, 8, seed=seed) * 9).astype(dtype),
        "objects_id": np.arange(12, dtype=np.uint16).reshape(3, 4),
        "boxes_and_areas": numbers(3, 4, 5),
        "order": np.arange(3),
    } | changes
    save(path, **arrays)
    return arrays


def imported(source, image_list="val.txt"):
    import_features(source, source.parent / "out.h5", image_list and source.parent / image_list)
    with h5py.File(source.parent / "out.h5") as file:
        return {name: data[:] for name, data in file.items()} | {"ids": file["ids"].asstr()[:].tolist()}


@pytest.mark.parametrize(("save", "dtype"), [(np.savez, "<f2"), (np.savez_compressed, ">f8"), (np.savez, "u1")])
def test_npz(tmp_path, save, dtype):
    arrays = bottom_up(tmp_path / "valid_obj36.npz", save=save, dtype=dtype)
    file = imported(tmp_path / "valid_obj36.npz")
    assert file["ids"] == NAMES and "scores" not in file
    np.testing.assert_array_equal(file["features"], arrays["features"].astype(np.float16))
    np.testing.assert_array_equal(file["labels"], arrays["objects_id"])
    np.testing.assert_array_equal(file["boxes"], arrays["boxes_and_areas"][..., :4])


def test_npz_boxes_in_pixels_are_not_taken_for_fractions(tmp_path, caplog):
    bottom_up(tmp_path / "a.npz", boxes_and_areas=numbers(3, 4, 5) * 500)
    assert not imported(tmp_path / "a.npz")["boxes"].any() and "left at zero" in caplog.text


def test_a_word_that_begins_with_tar_does_not_name_an_archive(tmp_path):
    bottom_up(tmp_path / "val.target.npz")
    assert imported(tmp_path / "val.target.npz")["ids"] == NAMES


def test_the_published_archive_becomes_one_file(tmp_path, caplog):
    (tmp_path / "train.txt").write_text("a.jpg\nb.jpg\nc.jpg\n")
    expected = []
    with tarfile.open(tmp_path / "features.tar.bz2", "w:bz2") as archive:
        for seed, split in enumerate(["valid", "train", "unlisted"]):
            expected += list(bottom_up(tmp_path / "member.npz", seed)["features"])
            archive.add(tmp_path / "member.npz", f"butd/{split}_obj36.npz")
    file = imported(tmp_path / "features.tar.bz2", ".")
    rows = FeatureStore(tmp_path / "out.h5").rows([*NAMES, "a.jpg", "b.jpg", "c.jpg"])
    np.testing.assert_array_equal(file["features"][rows], np.float16(expected[:6]))
    assert len(file["ids"]) == 6 and "unlisted.txt" in caplog.text
    assert not (tmp_path / "out.h5.shards").exists()


def test_an_archive_of_npy_files_as_pysimt_publishes_it(tmp_path):
    with tarfile.open(tmp_path / "features.tar.bz2", "w:bz2") as archive:
        np.save(tmp_path / "member.npy", numbers(3, 16, 2, 2))
        archive.add(tmp_path / "member.npy", "resnet50-256x256/val-resnet50-res5c_relu-r256-c256-l2norm.npy")
    file = imported(tmp_path / "features.tar.bz2", ".")
    store = FeatureStore(tmp_path / "out.h5")
    np.testing.assert_array_equal(file["features"][store.rows(NAMES)], np.float16(numbers(3, 16, 4)).mT)
    assert store.detector.name.endswith("resnet-npy")


def test_pooled_npy(tmp_path):
    np.save(tmp_path / "val-resnet50-avgpool.npy", numbers(3, 16))
    file = imported(tmp_path / "val-resnet50-avgpool.npy", ".")
    np.testing.assert_array_equal(file["features"], np.float16(numbers(3, 1, 16)))
    assert file["boxes"][0].tolist() == [[0, 0, 1, 1]]


@pytest.mark.parametrize("tokens", [4, 5])
def test_a_vits_npy_has_a_square_of_patches_after_any_token_for_the_whole(tmp_path, tokens):
    np.save(tmp_path / "vit.npy", numbers(3, tokens, 16))
    file = imported(tmp_path / "vit.npy")
    assert np.array_equal(file["features"], numbers(3, tokens, 16).astype(np.float16))
    assert file["boxes"][0, -3].tolist() == [0.5, 0, 1, 0.5] and file["boxes"][0, 0, 2] == (1 if tokens == 5 else 0.5)


def test_grid_npy_has_the_channels_first(tmp_path):
    np.save(tmp_path / "grid.npy", numbers(3, 16, 2, 4))
    file = imported(tmp_path / "grid.npy")
    np.testing.assert_array_equal(file["features"][2, 5], np.float16(numbers(3, 16, 2, 4)[2, :, 1, 1]))
    assert file["boxes"][2, 5].tolist() == [0.25, 0.5, 0.5, 1]


def test_splits_add_up_but_never_replace_each_other(tmp_path):
    (tmp_path / "train.txt").write_text("a.jpg\nb.jpg\nc.jpg\n")
    bottom_up(tmp_path / "val.npz"), bottom_up(tmp_path / "train.npz", seed=1)
    np.save(tmp_path / "pooled.npy", numbers(3, 8))
    imported(tmp_path / "val.npz")
    assert imported(tmp_path / "train.npz", "train.txt")["ids"] == [*NAMES, "a.jpg", "b.jpg", "c.jpg"]
    before = (tmp_path / "out.h5").read_bytes()
    imported(tmp_path / "val.npz")
    with pytest.raises(UserError, match=r"already holds 30\.jpg"):
        imported(tmp_path / "train.npz")
    with pytest.raises(UserError, match="bottom-up-npz, not imported:resnet-npy"):
        imported(tmp_path / "pooled.npy")
    assert (tmp_path / "out.h5").read_bytes() == before


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (numbers(4, 8), "4 rows, and the image list has 3"),
        (numbers(3, 2, 2, 16), "channels last"),
        (np.asfortranarray(numbers(3, 8)), "Fortran"),
        (np.array([[{}]] * 3), "not numbers"),
        (np.array([[1.0], [1.0], [np.nan]]), "20.jpg"),
    ],
)
def test_bad_arrays_leave_nothing(tmp_path, array, message):
    np.save(tmp_path / "bad.npy", array)
    with pytest.raises(UserError, match=message):
        imported(tmp_path / "bad.npy")
    assert not list(tmp_path.glob("*out*"))


@pytest.mark.parametrize("name", ["cut.npy", "cut.npz", "cut.tar.bz2"])
def test_a_broken_download_is_named(tmp_path, name):
    np.save(tmp_path / "cut.npy", numbers(3, 64)), bottom_up(tmp_path / "cut.npz")
    with tarfile.open(tmp_path / "cut.tar.bz2", "w:bz2") as archive:
        archive.add(tmp_path / "cut.npz", "val.npz")
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-50])
    with pytest.raises(UserError, match=name):
        imported(tmp_path / name, "." if "tar" in name else "val.txt")
    assert not list(tmp_path.glob("*out*"))


def test_memory_does_not_grow_with_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(importers, "SHARD_BYTES", 2 << 20)
    (tmp_path / "val.txt").write_text("\n".join(f"{index}.jpg" for index in range(150)))
    np.savez(tmp_path / "large.npz", features=np.ones((150, 36, 2048), np.float32))  # 44 MB
    tracemalloc.start()
    import_features(tmp_path / "large.npz", tmp_path / "out.h5", tmp_path / "val.txt")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10e6 and len(FeatureStore(tmp_path / "out.h5").ids) == 150


def tsv_row(name, count, columns, seed=0):
    """An image 200 wide and 100 high."""
    boxes, features = np.float32([[20, 20, 100, 100]] * count), numbers(count, 8, seed=seed)
    labels, scores = np.arange(count, dtype=np.int64) + 7, np.full(count, 0.5, np.float32)
    size = [200, 100] if columns == 6 else [100, 200, labels, scores, labels * 2, scores / 2]
    fields = [name, *size, count, boxes, features]
    return "\t".join(b64encode(f.tobytes()).decode() if isinstance(f, np.ndarray) else str(f) for f in fields)


@pytest.mark.parametrize("columns", [6, 10])
def test_tsv_with_shuffled_repeated_and_broken_rows(tmp_path, columns):
    rows = [
        tsv_row(name, count, columns, seed) for seed, (name, count) in enumerate([(10, 2), (99, 1), (30, 5), (10, 3)])
    ]
    lines = [rows[2][:-40], *rows, "", tsv_row(117071, 1, columns)]
    (tmp_path / "f.tsv.gz").write_bytes(gzip.compress("\r\n".join(lines).encode()))
    names = ["30.jpg", "COCO_train2014_000000117071.jpg#367178", "10.jpg"]
    (tmp_path / "val.txt").write_text("\n".join(names))
    file = imported(tmp_path / "f.tsv.gz")
    assert file["ids"] == names and file["counts"].tolist() == [5, 1, 2]
    np.testing.assert_array_equal(file["features"][2], np.float16([*numbers(2, 8), *np.zeros((3, 8))]))
    np.testing.assert_allclose(file["boxes"][0, 0], [0.1, 0.2, 0.5, 1])
    if columns == 10:
        assert file["labels"][2, :2].tolist() == [7, 8] and file["scores"][2, 0] == 0.5


def test_lxmerts_ids_are_found_by_file_name(tmp_path):
    (tmp_path / "f.tsv").write_text(tsv_row("COCO_train2014_000000132417", 2, 10))
    import_features(tmp_path / "f.tsv", tmp_path / "out.h5")
    names = ["COCO_train2014_000000132417.jpg", "COCO_train2014_000000132417.jpg#7", "COCO_train2014_000000000001.jpg"]
    assert FeatureStore(tmp_path / "out.h5").rows(names).tolist() == [0, 0, -1]


def test_tsv_names_what_it_leaves_out(tmp_path):
    (tmp_path / "f.tsv").write_text("\n".join([tsv_row(10, 2, 6), tsv_row(20, 2, 6)[:-44]]))
    with pytest.raises(UserError, match=r"(?s)f\.tsv, line 2.*no row for 30\.jpg"):
        imported(tmp_path / "f.tsv")
    assert FeatureStore(tmp_path / "out.h5").ids == ["10.jpg"]


def test_tsv_without_a_list_still_joins_with_file_names(tmp_path):
    (tmp_path / "f.tsv").write_text("\n".join(tsv_row(name, 2, 6) for name in (10, 20, 30)))
    assert imported(tmp_path / "f.tsv", None)["ids"] == ["10", "20", "30"]
    assert FeatureStore(tmp_path / "out.h5").rows(NAMES).tolist() == [2, 0, 1]
