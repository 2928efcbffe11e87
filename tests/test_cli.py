import json

import pytest
import sacrebleu
from PIL import Image

from mmsimt import Translator
from mmsimt.evaluation.results import load_points
from mmsimt_features.extract import extract_features


@pytest.fixture
def test_files(shapes, shape_features):
    return "--features", shape_features, "--image-list", shapes / "test.images", "--tokenized"


def test_translate_evaluate_score_and_report_agree(command, demo_run, shapes, test_files, tmp_path):
    source, reference, policy = shapes / "test.en", shapes / "test.de", ("--policy", "wait-k:k=1")
    text = command("translate", demo_run, "--input", source, *policy, *test_files).stdout.splitlines()
    log = command("translate", demo_run, "--input", source, *policy, *test_files, "--format", "jsonl").stdout
    assert [json.loads(line)["prediction"] for line in log.splitlines()] == text and len(text) == 200
    evaluate = (
        "evaluate",
        demo_run,
        "--source",
        source,
        "--reference",
        reference,
        *test_files,
        "--out",
        tmp_path / "kept",
    )
    first, *others = map(
        json.loads, command(*evaluate, *policy, "--policy", "gsimt:zeta=0/9", "--json").stdout.splitlines()
    )
    assert [each["policy"] for each in others] == ["gsimt:zeta=0", "gsimt:zeta=9"]
    assert (
        first["BLEU"]
        == sacrebleu.corpus_bleu(text, [reference.read_text().splitlines()], tokenize="none", force=True).score
    )
    scored = json.loads(command("score", next(tmp_path.glob("kept/results/wait-k*.log")), "--json").stdout)
    assert scored.items() <= first.items()
    assert f"{first['BLEU']:.2f}" in command(*evaluate, *policy).stdout
    assert f"{first['BLEU']:.2f}" in command("report", tmp_path / "kept", "--out", tmp_path / "report").stdout


def test_the_report_chooses_on_the_split_named_valid(command, tiny_model, shapes, tmp_path):
    for split in ("valid", "test"):
        files = "--source", shapes / f"{split}.en", "--reference", shapes / f"{split}.de", "--tokenized"
        command("evaluate", tiny_model, *files, "--policy", "wait-k:k=1/3/5", "--split", split, "--out", tmp_path)
    table = command("report", tmp_path, "--lag", 3.5, "--out", tmp_path / "report").stdout
    assert [f"k={k}" in table for k in (1, 3, 5)] == [False, True, False]


def test_two_models_never_share_a_curve(command, demo_run, shapes, test_files, tmp_path):
    files = "--source", shapes / "test.en", "--reference", shapes / "test.de", *test_files, "--out", tmp_path
    assert command("evaluate", demo_run, *files, "--policy", "wait-k:k=1").returncode == 0
    second = "evaluate", demo_run / "models/dec-od", *files, "--policy", "wait-k:k=3"
    assert "--label" in command(*second).stderr
    assert command(*second, "--label", "DEC-OD").returncode == 0
    points = {(each.point.system, each.point.policy) for each in load_points(tmp_path)}
    assert points == {("wait-k", "wait-k:k=1"), ("DEC-OD", "wait-k:k=3")}


def test_a_picture_gives_what_its_stored_features_give(command, tiny_model, shapes, tmp_path):
    (tmp_path / "one.en").write_text((shapes / "test.en").read_text().splitlines()[3] + "\n\n")
    finished = command(
        "translate", tiny_model, "--input", tmp_path / "one.en", "--image", shapes / "images/test-3.png", "--tokenized"
    )
    assert finished.stdout == (shapes / "test.de").read_text().splitlines()[3] + "\n\n"


@pytest.mark.parametrize("target", [(), ("--target", "Die rote $Kugel$ hat.")])
def test_inspect_draws_the_lattice(command, tiny_model, tmp_path, target):
    command("inspect", tiny_model, "--source", "The ball has found the old door.", *target, "--out", tmp_path / "a.png")
    assert Image.open(tmp_path / "a.png").width > 800


def test_an_exported_model_is_half_the_size_and_translates_the_same(
    command, demo_run, tiny_model, translator, tmp_path
):
    command("export", demo_run, "--out", tmp_path / "small")
    sizes = [(folder / "weights.safetensors").stat().st_size for folder in (tmp_path / "small", tiny_model)]
    assert sizes[0] < 0.55 * sizes[1]
    lines = ["the box hides the new cup now ."]
    assert Translator.load(tmp_path / "small").translate(lines, "wait-k") == translator.translate(lines, "wait-k")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("translate multi30k-en-xx", "multi30k-en-de"),
        ("translate {run} --input {data}/test.en --policy wait", "wait-k, adaptive-wait-k"),
        ("translate {run} --input {tmp}/missing.en", "missing.en"),
        ("translate {run} --input {tmp}/long.en", "long.en, line 2: the sentence is longer than the limit"),
        ("translate {run} --input {data}/test.en --device tpu", "no device 'tpu'"),
        ("translate {run} --input {data}/test.en --features {features}", "together with --image-list"),
        (
            "translate {run} --input {data}/test.en --features {features} --image-list {data}/valid.images",
            "has 100 lines",
        ),
        ("translate {run} --input {data}/test.en --features {features} --image-list {data}/test.de", "test.de, line 1"),
        (
            "translate {run} --input {data}/test.en --features {tmp}/other.h5 --image-list {data}/test.images",
            "regions 2",
        ),
        ("translate {run}/models/dec-od --input {data}/test.en", "needs an image"),
        ("evaluate {run} --source {data}/test.en --reference {data}/valid.de", "valid.de has 100"),
        ("train configs/demo.yaml --system gsmit --out {tmp}/run", "Did you mean 'gsimt'"),
        ("train configs/demo.yaml --out {data}/test.en", "test.en"),
        ("inspect {run}/models/translator --source a --out {tmp}/a.png", "lattice objective"),
        ("score {data}/test.en", "test.en, line 1"),
        ("export {run} --out {data}", "not empty"),
    ],
)
def test_a_mistake_gives_one_message(command, demo_run, shapes, shape_features, tmp_path, arguments, message):
    (tmp_path / "long.en").write_text("the ball\n" + "ball " * 2000)
    if "other.h5" in arguments:
        extract_features(shapes / "images", tmp_path / "other.h5", ["test-0.png"], "tiny", regions=2)
    filled = arguments.format(run=demo_run, data=shapes, features=shape_features, tmp=tmp_path)
    finished = command(*filled.split())
    assert (finished.returncode, finished.stdout) == (1, "")
    assert message in finished.stderr.splitlines()[-1]
