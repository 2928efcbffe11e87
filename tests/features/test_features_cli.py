import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image


def python(code, **options):
    return subprocess.run([sys.executable, "-c", code], stderr=subprocess.PIPE, text=True, **options)


def test_extract_then_summarise_and_draw(tmp_path, features_command):
    page = Image.new("RGB", (512, 256), "grey")
    page.paste("red", (128, 64, 384, 192))
    exif = Image.Exif()
    exif[0x0112] = 6
    page.rotate(90, expand=True).save(tmp_path / "[bold].png", exif=exif)
    (tmp_path / "list.txt").write_text("[bold].png\n\n[absent].png\n")
    out = tmp_path / "f.h5"
    result = features_command(
        "extract", "--images", tmp_path, "--list", tmp_path / "list.txt", "--detector", "tiny", "--out", out
    )
    assert (result.returncode, result.stdout) == (1, "")
    assert "[absent].png" in result.stderr and "Traceback" not in result.stderr
    assert "- '[bold].png'" in features_command("info", out).stdout
    result = features_command(
        "info", out, "--json", "--images", tmp_path, "--draw", "[bold].png", "--out", tmp_path / "s.png"
    )
    summary = json.loads(result.stdout)
    assert (summary["images"], summary["regions"]["most"], summary["commonest_first_labels"]) == (1, 1, {"patch": 1})
    rows, columns = np.nonzero((np.asarray(Image.open(tmp_path / "s.png")) == (255, 255, 0)).all(-1))
    np.testing.assert_allclose([columns.min(), rows.min(), columns.max(), rows.max()], [128, 64, 383, 191], atol=1)


def test_import_command(tmp_path, features_command):
    np.save(tmp_path / "a.npy", np.ones((2, 4)))
    (tmp_path / "list.txt").write_text("a.jpg\nb.jpg\n")
    arguments = ["import", tmp_path / "a.npy", "--out", tmp_path / "f.h5"]
    assert "give --list" in features_command(*arguments).stderr
    assert features_command(*arguments, "--list", tmp_path / "list.txt").returncode == 0
    assert "images: 2\n" in features_command("info", tmp_path / "f.h5").stdout


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [
        ("UserError('[bold] is wrong')", 1, "Error: [bold] is wrong"),
        ("PermissionError(13, 'Permission denied', 'a.txt')", 1, "Error: [Errno 13] Permission denied: 'a.txt'"),
        ("KeyboardInterrupt", 130, ""),
        ("BrokenPipeError(32, 'Broken pipe')", 1, ""),
    ],
)
def test_errors_are_one_message(error, status, message):
    result = python(
        f"from mmsimt_features.cli import *\na = typer.Typer()\n@a.command()\ndef f(): raise {error}\nrun(a)"
    )
    assert (result.returncode, result.stderr.strip()) == (status, message)


def test_a_pipe_that_closes_before_the_last_flush_is_quiet():
    code = "from mmsimt_features.cli import *\na = typer.Typer()\n@a.command()\ndef f(): print(input())\nrun(a)"
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-E", "-c", code], **pipes) as process:
        process.stdout.close()
        assert process.communicate(b"word\n")[1] == b""


@pytest.mark.parametrize(("module", "heavy"), [("cli", "numpy h5py torch PIL"), ("extract", "torch mmsimt")])
def test_imports_stay_light(module, heavy):
    code = f"import sys, mmsimt_features.{module}; print(*sys.modules)"
    loaded = set(python(code, stdout=subprocess.PIPE, check=True).stdout.split())
    assert not loaded & set(heavy.split())
