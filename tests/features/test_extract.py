import os
import random
import resource
import subprocess
import sys
import time

import numpy as np
import pytest

from mmsimt_common.errors import UserError
from mmsimt_features import extract as extract_module
from mmsimt_features.detectors import load_recorded
from mmsimt_features.extract import extract_features
from mmsimt_features.images import open_image
from mmsimt_features.shards import Shards
from mmsimt_features.store import FeatureStore


def extract(pictures, out, names=None, **options):
    extract_features(pictures, out, names, "tiny", shard_size=5, **options)
    return FeatureStore(out)


def assert_rows_match(store, files):
    detector = load_recorded(store.detector)
    for row, path in zip(store.rows(files), files.values(), strict=True):
        expected = detector.detect([open_image(path)])[0]
        np.testing.assert_array_equal(store.regions(row).features, expected.features.astype(np.float16))
        np.testing.assert_array_equal(store.regions(row).boxes, expected.boxes)


def test_follows_an_unsorted_list_with_repeats_and_suffixes(pictures, tmp_path):
    store = extract(pictures, tmp_path / "f.h5", ["07.png", "02.png#41", "07.png", "11", "00.png"])
    assert store.ids == ["07.png", "02.png#41", "11", "00.png"]
    assert_rows_match(store, {name: pictures / f"{name[:2]}.png" for name in store.ids})


def test_finds_images_below_the_folder(pictures, tmp_path):
    (pictures / "more").mkdir()
    (pictures / "00.png").rename(pictures / "more" / "A.JPG")
    (pictures / "01.png").rename(pictures / os.fsdecode(b"caf\xe9.png"))
    for name in ("._02.png", "notes.txt"):
        (pictures / name).write_text("not an image")
    assert extract(pictures, tmp_path / "f.h5").ids[-3:] == ["11.png", "caf\\xe9.png", "more/A.JPG"]


def test_unreadable_images_are_named_and_can_be_added_later(pictures, tmp_path):
    names = sorted(path.name for path in pictures.iterdir())
    whole = {name: (pictures / name).read_bytes() for name in ("03.png", "10.png", "11.png")}
    expected = extract(pictures, tmp_path / "unbroken.h5", names)
    (pictures / "03.png").write_bytes(whole["03.png"][:90])
    (pictures / "10.png").unlink(), (pictures / "11.png").write_bytes(b"")
    with pytest.raises(UserError, match=r"(?s)03\.png.*10\.png.*11\.png.*3 of 12"):
        extract(pictures, tmp_path / "f.h5", names)
    store = FeatureStore(tmp_path / "f.h5")
    assert store.rows(whole).tolist() == [-1, -1, -1]
    assert_rows_match(store, {name: pictures / name for name in names if name not in whole})
    for name, content in whole.items():
        (pictures / name).write_bytes(content)
    assert extract(pictures, tmp_path / "f.h5", names).path.read_bytes() == expected.path.read_bytes()


def test_a_second_list_adds_to_the_file(pictures, tmp_path):
    extract(pictures, tmp_path / "f.h5", ["01.png", "02.png"])
    store = extract(pictures, tmp_path / "f.h5", ["03.png", "02.png"])
    assert sorted(store.ids) == ["01.png", "02.png", "03.png"]
    assert_rows_match(store, {name: pictures / name for name in store.ids})


def test_a_finished_file_needs_no_detector(pictures, tmp_path, monkeypatch):
    stamp = extract(pictures, tmp_path / "f.h5").path.stat().st_mtime_ns
    assert extract(pictures, tmp_path / "f.h5", size=64).path.stat().st_mtime_ns == stamp  # the default, spelled out
    monkeypatch.delattr(extract_module, "load_detector")
    assert extract(pictures, tmp_path / "f.h5").path.stat().st_mtime_ns == stamp


def test_refuses_other_settings_other_images_and_a_second_writer(pictures, tmp_path, drawing):
    out = tmp_path / "f.h5"
    before = extract(pictures, out, ["00.png"]).path.read_bytes()
    with pytest.raises(UserError, match="size 64, not 96; regions 36, not 2"):
        extract(pictures, out, size=96, regions=2)
    with Shards(out).locked(), pytest.raises(UserError, match="Another command"):
        extract(pictures, out)
    drawing(0, (200, 200))[0].save(pictures / "00.png")
    with pytest.raises(UserError, match=r"00\.png is not the image"):
        extract(pictures, out)
    assert out.read_bytes() == before and sorted(tmp_path.iterdir()) == [out, pictures]


def test_never_overwrites_a_file_of_another_kind(pictures):
    before = (pictures / "00.png").read_bytes()
    with pytest.raises(UserError, match="not a file from"):
        extract(pictures, pictures / "00.png")
    assert (pictures / "00.png").read_bytes() == before


@pytest.fixture
def command(pictures, script):
    return lambda out: [script, "--images", pictures, "--detector", "tiny", "--shard-size", "5", "--out", out]


def test_a_write_error_is_one_message_and_keeps_the_shards(pictures, tmp_path, command):
    def limit_file_size():  # room for a shard, but not for the joined file
        resource.setrlimit(resource.RLIMIT_FSIZE, (80_000, 80_000))

    out = tmp_path / "f.h5"
    result = subprocess.run([sys.executable, *command(out)], preexec_fn=limit_file_size, capture_output=True, text=True)
    assert result.returncode == 1 and "f.h5" in result.stderr.splitlines()[-1] and "Traceback" not in result.stderr
    assert len(Shards(out).paths()) == 3 and not out.exists()
    assert len(extract(pictures, out).ids) == 12


def test_torchrun_gives_the_file_of_one_process(pictures, tmp_path, command):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node", "2"]
    subprocess.run([*torchrun, "--local-addr", "127.0.0.1", *command(tmp_path / "team.h5")], check=True, timeout=300)
    assert (tmp_path / "team.h5").read_bytes() == extract(pictures, tmp_path / "alone.h5").path.read_bytes()
    assert not Shards(tmp_path / "team.h5").folder.exists()


def test_resumes_after_kills(pictures, tmp_path, command, drawing):
    """KILLS=50 makes this the long check that docs/features.md reports."""
    for seed in range(12, 100):
        drawing(seed)[0].save(pictures / f"{seed}.png")
    start = time.monotonic()
    expected = extract(pictures, tmp_path / "unbroken.h5").path.read_bytes()
    duration, moments = time.monotonic() - start, random.Random(0)
    kills, shards = 0, Shards(tmp_path / "f.h5")
    while kills < int(os.environ.get("KILLS", 4)):
        shards.out.unlink(missing_ok=True)
        with subprocess.Popen([sys.executable, *command(shards.out)], stderr=subprocess.DEVNULL) as process:
            while not shards.folder.exists() and process.poll() is None:  # a kill during the imports proves nothing
                time.sleep(0.002)
            time.sleep(moments.uniform(0, duration))
            process.kill()
        kills += process.returncode == -9
        finished = {name for store in shards.stores() for name in store.ids}
        opened = []
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(extract_module, "open_image", lambda path, seen=opened: seen.append(path) or open_image(path))
            assert extract(pictures, shards.out).path.read_bytes() == expected
        assert len(opened) == 100 - len(finished) and not finished & {path.name for path in opened}
        assert {path.name for path in tmp_path.iterdir()} == {"pictures", "unbroken.h5", "f.h5"}
