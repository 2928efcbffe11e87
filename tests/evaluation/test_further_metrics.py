import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from mmsimt.evaluation import alignment
from mmsimt.evaluation.logs import Instance, write_log
from mmsimt.evaluation.metrics import parse_metrics
from mmsimt.evaluation.scores import score


def sentence(source, prediction, delays, reference, index=0, **more):
    return Instance(index, source, len(source.split()), prediction, len(delays), delays, [], reference, **more)


def test_meteor_on_a_worked_example():
    log = [sentence("a b c d", "Zwei Hunde rennen schnell", [4] * 4, "zwei Hunden rennen")]
    scores = score(log, parse_metrics(["meteor", "meteor:stemmer=german"]))

    def by_hand(matches, chunks):
        precision, recall = matches / 4, matches / 3
        return 100 * precision * recall / (0.9 * precision + 0.1 * recall) * (1 - 0.5 * (chunks / matches) ** 3)

    assert (scores["meteor"], scores["meteor:stemmer=german"]) == pytest.approx((by_hand(2, 2), by_hand(3, 1)))


def test_comet_is_given_detokenised_text(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ValueError, match="pipx install unbabel-comet"):
        parse_metrics(["comet"])
    (tmp_path / "comet-score").write_text(
        f"#!{sys.executable}\nimport json, sys\nlines = open(sys.argv[sys.argv.index('-t') + 1]).read().splitlines()\n"
        "rows = [{'COMET': len(line.split()) / 10} for line in lines]\n"
        "json.dump({'system': rows}, open(sys.argv[2].partition('=')[2], 'w'))\n"
    )
    os.chmod(tmp_path / "comet-score", 0o755)  # noqa: PTH101
    log = [
        sentence("a", "ein hund , ja .", [1] * 5, "x", tokenized=True),
        sentence("b", "", [], "y", 1, tokenized=True),
    ]
    assert score(log, parse_metrics(["comet"]))["comet"] == pytest.approx(15)


@pytest.mark.skipif(not shutil.which("comet-score"), reason="COMET is not installed")
def test_comet_scores_as_its_own_library_does(tmp_path):
    rows = [
        {"src": "a dog's ball.", "mt": "der ball, ja.", "ref": "ein hundeball!"},
        {"src": "two cats", "mt": "", "ref": "zwei katzen"},
    ]
    python, script = (
        Path(shutil.which("comet-score")).resolve().parent / "python",
        Path(__file__).parent / "seeded_comet.py",
    )
    printed = subprocess.check_output([python, script, tmp_path], input=json.dumps(rows), text=True)
    expected = json.loads(printed.splitlines()[-1])
    log = [
        sentence("a dog &apos;s ball .", "der ball , ja .", [1] * 5, "ein hundeball !", tokenized=True),
        sentence("two cats", "", [], "zwei katzen", 1, tokenized=True),
    ]
    (comet,) = parse_metrics([f"comet:model={tmp_path}/checkpoints/model.ckpt"]).values()
    # Its command computes in float16.
    assert [total for total, _ in comet.parts(log)] == pytest.approx([100 * each for each in expected], abs=0.1)
    assert abs(expected[0] - expected[1]) > 0.01


def test_the_rates_count_a_guessed_word_and_an_invented_one():
    random, log = np.random.default_rng(0), []
    for index in range(1500):
        a, b, c = random.choice(30, 3, replace=False)
        # The last source word comes second, and is written after two reads. "ja" stands for nothing.
        written = f"t{a} t{c} t{b} ja"
        log.append(sentence(f"s{a} s{b} s{c}", written, [1, 2, 3, 3], written, index))
    assert alignment.align_logs([log])[0][0] == [0, 2, 1, alignment.UNALIGNED]
    scores = score(log, parse_metrics(["anticipation", "hallucination"]))
    assert (scores["anticipation"], scores["hallucination"]) == pytest.approx((25, 25), abs=1)
    values = torch.logspace(-2, 4, 20).double()
    assert alignment._digamma(values.numpy()) == pytest.approx(values.digamma().numpy(), abs=2e-3)


def test_any_metric_can_be_the_reports_axis(command, tmp_path):
    references = [f"eins zwei drei vier {index}" for index in range(40)]
    for label, wrong in (("Good", 1), ("Bad", 3)):
        for lag in (1, 4):
            predictions = [
                " ".join(["x"] * (wrong + index % 2) + text.split()[wrong + index % 2 :])
                for index, text in enumerate(references)
            ]
            log = [
                sentence("a b c d e", text, [min(5, lag + at) for at in range(5)], references[index], index)
                for index, text in enumerate(predictions)
            ]
            write_log(tmp_path / f"{label}{lag}", log)
            command("score", tmp_path / f"{label}{lag}", "--metric", "ter", "--out", tmp_path / "run", "--label", label)
    report = ["report", tmp_path / "run", "--out", tmp_path / "report", "--baseline", "Bad"]
    assert command(*report, "--metric", "ter").returncode == 0
    at_lag, gains = (
        pd.read_csv(tmp_path / f"report/{name}.csv").query("system == 'Good'").iloc[0] for name in ("at-lag", "gains")
    )
    assert at_lag["ter_low"] < at_lag["ter"] == pytest.approx(30) and at_lag["ter_high"] > 30
    assert (gains["gain"], gains["gain_high"]) == pytest.approx((-40, -40)) and gains["p"] < 0.01
    assert "It has: BLEU, ter" in command(*report, "--metric", "meteor").stderr


def test_only_the_picture_tells_a_contrastive_pair_apart(command, tiny_model, shapes, tmp_path):
    sides = ((shapes / f"test.{side}").read_text().splitlines() for side in ("en", "de", "images"))
    by_source = {}
    for source, target, image in zip(*sides, strict=True):
        by_source.setdefault(source, {})[target] = image
    rows = []
    for source, targets in by_source.items():
        if len(targets) > 1:
            (one, first), (other, second), *_ = targets.items()
            rows += [(source, one, other, first), (source, other, one, second)]
    (folder := tmp_path / "en-de").mkdir()
    for name, column in zip(
        ("src.en", "correct.de", "incorrect.de", "img.order"), zip(*rows, strict=True), strict=True
    ):
        (folder / name).write_text("\n".join(column) + "\n")
    result = command("contrast", tiny_model, tmp_path, "--images", shapes / "images", "--tokenized", "--json")
    seeing, blind = map(json.loads, result.stdout.splitlines())
    assert seeing["accuracy"] > 95 and blind["accuracy"] == 50 and blind["pairs"] == len(rows) > 20
