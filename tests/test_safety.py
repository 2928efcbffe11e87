"""No command replaces a file that it did not write, or gives a score for files that were mixed up."""

import json
import shutil

import pytest

from mmsimt import Translator
from mmsimt.evaluation.results import load_points
from mmsimt_common.errors import UserError

RAW = "A dog runs on the beach.\nTwo men play soccer.\n", "Ein Hund rennt am Strand.\nZwei Männer spielen Fußball.\n"
TOKENIZED = tuple(text.lower().replace(".", " .") for text in RAW)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def evaluate(command, tmp_path):
    def call(source, reference, *options, model="multi30k-en-de"):
        (tmp_path / "test.en").write_text(source), (tmp_path / "test.de").write_text(reference)
        return command(
            "evaluate", model, "--source", tmp_path / "test.en", "--reference", tmp_path / "test.de", "--json", *options
        )

    return call


def test_a_report_replaces_the_last_report_and_nothing_else(command, demo_run, tmp_path):
    (out := tmp_path / "paper").mkdir()
    (out / "main.tex").write_text("My paper")
    assert "main.tex" in command("report", demo_run, "--out", out).stderr and contents(out) == {"main.tex": b"My paper"}
    (out / "main.tex").rename(out / "paper.tex")
    assert (
        command("report", demo_run, "--baseline", "DEC-OD", "--out", out).returncode == 0
        and (out / "gains.tex").exists()
    )
    assert command("report", demo_run, "--out", out).returncode == 0
    assert not (out / "gains.tex").exists() and (out / "paper.tex").exists()
    (out / "report.md").write_text("My notes")
    assert "report.md" in command("report", demo_run, "--out", out).stderr


def test_a_drawing_replaces_only_a_drawing(command, tiny_model, shapes, shape_features, tmp_path):
    picture = shutil.copy(shapes / "images/test-0.png", tmp_path / "test-0.png")
    other, before = shutil.copy(picture, tmp_path / "other.png"), contents(tmp_path)
    inspect = "inspect", tiny_model, "--source", "The ball.", "--image", picture, "--out"
    draw = "features", "info", shape_features, "--images", tmp_path, "--draw", "test-0.png", "--out"
    for arguments in (inspect, draw):
        assert (
            "input picture" in command(*arguments, picture).stderr
            and "did not draw" in command(*arguments, other).stderr
        )
    assert contents(tmp_path) == before
    assert [command(*arguments, tmp_path / "new.png").returncode for arguments in (inspect, draw, inspect)] == [0, 0, 0]


def test_evaluate_keeps_the_results_of_another_test_set_or_image_list(
    evaluate, tiny_model, shapes, shape_features, tmp_path
):
    texts = ["".join((shapes / f"test.{side}").read_text().splitlines(keepends=True)[:2]) for side in ("en", "de")]
    (listing := tmp_path / "list").write_text("test-0.png\ntest-1.png\n\n\n")
    options = "--features", shape_features, "--image-list", listing, "--out", tmp_path / "out"
    assert json.loads(evaluate(*texts, *options, model=tiny_model).stdout)["pictures"] == 2
    assert evaluate(*texts, *options, model=tiny_model).returncode == 0
    before = contents(tmp_path / "out/results")
    assert "--split" in evaluate(texts[0], texts[1].replace("die", "der"), *options, model=tiny_model).stderr
    listing.write_text("test-1.png\n\n")
    assert "another set of pictures" in evaluate(*texts, *options, model=tiny_model).stderr
    assert contents(tmp_path / "out/results") == before and len(load_points(tmp_path / "out")) == 1


def test_an_export_that_failed_can_be_run_again(command, tiny_model, tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("mmsimt.models.model.write_text", full_disk)
        assert "No space" in command("export", tiny_model, "--out", tmp_path).stderr
    assert command("export", tiny_model, "--out", tmp_path).returncode == 0
    assert "not empty" in command("export", tiny_model, "--out", tmp_path).stderr


def test_tokenised_files_are_scored_as_such_without_the_option(evaluate):
    assert evaluate(*TOKENIZED).stdout == evaluate(*TOKENIZED, "--tokenized").stdout
    assert json.loads(evaluate(*TOKENIZED).stdout)["BLEU"] > 50


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((*RAW, "--tokenized"), "Leave out --tokenized"),
        ((RAW[0], TOKENIZED[1]), "both tokenised with --tokenized"),
        ((TOKENIZED[0], RAW[1], "--tokenized"), "both tokenised with --tokenized"),
        ((TOKENIZED[0].replace("bea", "bea@@ "), TOKENIZED[1], "--tokenized"), "@@"),
        (RAW[::-1], "swapped"),
    ],
)
def test_files_in_the_wrong_form_or_order_are_refused(evaluate, arguments, message):
    finished = evaluate(*arguments)
    assert finished.returncode == 1 and message in finished.stderr and not finished.stdout


@pytest.mark.parametrize(
    "change", [{"encoder_layers": 1_000_000}, {"encoder_layers": 200}, {"width": 65_536, "feed_forward": 65_536}]
)
def test_a_card_is_checked_against_the_weights_before_anything_is_allocated(tiny_model, tmp_path, change):
    path = shutil.copytree(tiny_model, tmp_path / "model") / "model.json"
    card = json.loads(path.read_text())
    path.write_text(json.dumps(card | {"model": card["model"] | change}))
    with pytest.raises(UserError, match=r"model\.json"):
        Translator.load(path.parent)
