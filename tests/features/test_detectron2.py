"""The real library, in its own environment. DETECTRON2_PYTHON names that environment's interpreter."""

import os
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image

from mmsimt_features.store import FeatureStore

PYTHON = os.environ.get("DETECTRON2_PYTHON")
ZOO_NAME = "COCO-InstanceSegmentation/mask_rcnn_R_50_FPN_3x"
pytestmark = pytest.mark.skipif(not PYTHON, reason="set DETECTRON2_PYTHON; see environment-detectron2.yml")


@pytest.fixture
def extract(tmp_path, script, monkeypatch):
    monkeypatch.setenv("FVCORE_CACHE", str(tmp_path))
    (tmp_path / "pictures").mkdir()
    for seed, size in enumerate([(150, 100), (150, 100), (75, 121), (260, 90)]):
        blobs = np.random.default_rng(seed).integers(256, size=(9, 9, 3), dtype=np.uint8)
        Image.fromarray(blobs).resize(size, Image.Resampling.BICUBIC).save(tmp_path / "pictures" / f"{seed}.png")

    def run(spec, out="out.h5", precision="float32"):
        options = ["--images", "pictures", "--size", "96", "--regions", "20", "--precision", precision, "--out", out]
        command = [PYTHON, script, *options, "--device", "cpu", "--detector", f"detectron2:{spec}"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    return run


@pytest.mark.parametrize(
    ("kind", "spec"),
    [
        ("fpn", f"{ZOO_NAME},proposals=60"),
        ("c4", "config.yaml,weights=weights.pth,proposals=60"),
        ("visual-genome", "config.yaml,weights=weights.pkl"),
    ],
)
def test_agrees_with_default_predictor(tmp_path, extract, kind, spec):
    subprocess.run([PYTHON, Path(__file__).with_name("detectron2_reference.py"), tmp_path, kind], check=True)
    result = extract(spec)
    assert result.returncode == 0, result.stderr
    store = FeatureStore(tmp_path / "out.h5")
    assert len(store.ids) == 4 and store.classes[:2] == ["person", "bicycle"]
    for row, name in enumerate(store.ids):
        ours, theirs = store.regions(row), np.load(tmp_path / f"{name}.npz")
        assert len(ours.labels) >= 5
        np.testing.assert_array_equal(ours.labels, theirs["labels"][:20])
        np.testing.assert_allclose(ours.scores, theirs["scores"][:20], rtol=1e-3)
        np.testing.assert_allclose(ours.features, theirs["features"][:20], rtol=2e-3, atol=1e-3)
        # Under RoIPool, two proposals may pool the same cells. They then tie, and NMS may keep either's box.
        tied = np.abs(ours.boxes - theirs["boxes"][:20]).max(1) > 1e-4
        assert tied.sum() <= (2 if kind == "visual-genome" else 0)
    if kind == "visual-genome":
        check_that_each_record_loads_its_own_settings(tmp_path, extract, spec)
    if kind == "c4":
        assert extract(spec, "half.h5", "bfloat16").returncode == 0
        with h5py.File(tmp_path / "out.h5") as full, h5py.File(tmp_path / "half.h5") as half:
            means = [file["features"][:].astype(float).mean(1).ravel() for file in (full, half)]
        assert np.corrcoef(means)[0, 1] > 0.99


def check_that_each_record_loads_its_own_settings(folder, extract, spec):
    """Release 0.1.0 used the config's settings, and recorded nothing of it."""
    assert extract(f"{spec},published=false", "earlier.h5").returncode == 0
    earlier = FeatureStore(folder / "earlier.h5").detector
    assert "published" not in str(earlier) and "published True" in str(FeatureStore(folder / "out.h5").detector)
    code = (
        "from pathlib import Path; from mmsimt_features import detectors, store;"
        "print([detectors.load_recorded(store.FeatureStore(Path(name)).detector).max_overlap"
        " for name in ('out.h5', 'earlier.h5')])"
    )
    root = Path(__file__).parents[2]
    environment = os.environ | {"PYTHONPATH": f"{root}{os.pathsep}{root / 'features'}"}
    loaded = subprocess.run([PYTHON, "-c", code], cwd=folder, env=environment, capture_output=True, text=True)
    assert loaded.stdout.strip() == "[0.6, 0.5]", loaded.stderr


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("COCO-Detection/no_such_model", "no_such_model.yaml not available"),
        ("Misc/cascade_mask_rcnn_R_50_FPN_1x", "CascadeROIHeads"),
        ("code.yaml", "could not determine a constructor"),
    ],
)
def test_refuses_configs(tmp_path, extract, spec, message):
    (tmp_path / "code.yaml").write_text("OUTPUT_DIR: !!python/object/apply:os.mkdir [ran]\n")
    result = extract(spec)
    assert result.returncode == 1 and message in result.stderr and "Traceback" not in result.stderr
    assert not (tmp_path / "ran").exists()
