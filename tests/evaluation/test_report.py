import csv
import shutil
import subprocess
from dataclasses import replace
from statistics import mean, stdev

import pytest
import sacrebleu
from markdown_it import MarkdownIt

from mmsimt.evaluation.report import plots, published, tables
from mmsimt.evaluation.report.comparison import load_comparisons
from mmsimt.evaluation.report.writing import write_report
from mmsimt.evaluation.results import Point, save_point
from mmsimt_common.errors import UserError

AWKWARD = r"=1+1 $\bad{ <b>x</b> | *y* [bold] & 5% #_~^ `z` $"


def bleu(instances):
    return sacrebleu.corpus_bleu([i.prediction for i in instances], [[i.reference for i in instances]]).score


def records(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))


def only(rows, **wanted):
    [row] = [row for row in rows if wanted.items() <= row.items()]
    return row


@pytest.fixture(scope="module")
def report(tmp_path_factory, save):
    """The folder of one run's report, the terminal's text, and sacrebleu's BLEU for what was saved."""
    run = tmp_path_factory.mktemp("run")
    expected = {}
    # Validation prefers k=2 among the lags allowed, although k=3 is better on the test set.
    for k, valid, test in [(1, 0.6, 0.6), (2, 0.8, 0.7), (3, 0.7, 0.8), (5, 0.9, 0.9)]:
        for seed in (1, 2):
            save(run, "Ours", k, valid, "valid", seed, "right", test_set=1)
            expected["Ours", k, seed] = bleu(save(run, "Ours", k, test, "test", seed, "right"))
            expected["shuffled", k, seed] = bleu(save(run, "Ours", k, test - 0.1, "test", seed, "shuffled"))
    for k, accuracy in [(2, 0.5), (4, 0.6)]:
        expected["Base", k] = bleu(save(run, "Base", k, accuracy))
    for k in (4, 6):
        for split in ("valid", "test"):
            save(run, "Slow", k, k / 10, split)
    for image in ("right", "none"):
        save(run, "Whole", 99, 0.95, image=image)
    text = write_report([run], run / "out", baseline="Base")
    return run / "out", text, expected


def test_operating_points_are_chosen_on_validation_data(report):
    out, text, expected = report
    rows = records(out / "main.csv")
    assert [(row["system"], row["policy"], row["note"]) for row in rows] == [
        ("Base", "wait-k:k=2", "no validation"),
        ("Base", "wait-k:k=4", "no validation"),
        ("Ours", "wait-k:k=2", ""),
        ("Slow", "wait-k:k=4", "lowest lag"),
        ("Whole", "wait-k:k=99", ""),
    ]
    ours, seeds = only(rows, system="Ours"), [expected["Ours", 2, seed] for seed in (1, 2)]
    assert (float(ours["BLEU"]), float(ours["BLEU_spread"])) == pytest.approx((mean(seeds), stdev(seeds)))
    assert float(ours["BLEU_low"]) < mean(seeds) < float(ours["BLEU_high"])
    assert f"{mean(seeds):.2f} ± {stdev(seeds):.2f}" in text


def test_bleu_is_interpolated_but_never_extrapolated(report):
    out, _, expected = report
    base = [row for row in records(out / "at-lag.csv") if row["system"] == "Base"]
    assert [float(row["AL_hyp"]) for row in base] == [2, 2.5, 3, 3.5, 4]
    between = 0.75 * expected["Base", 2] + 0.25 * expected["Base", 4]
    assert float(base[1]["BLEU"]) == pytest.approx(between)
    ours = mean(expected["Ours", k, seed] for k in (2, 3) for seed in (1, 2))
    gain = only(records(out / "gains.csv"), system="Ours", AL_hyp="2.5")
    assert float(gain["gain"]) == pytest.approx(ours - between)
    assert float(gain["p"]) < 0.01


def test_a_system_that_reaches_no_lag_keeps_its_row_with_its_nearest_point(tmp_path, save):
    for k in (2, 4):
        save(tmp_path, "Base", k, 0.5)
        save(tmp_path, "Ours", k, 0.6)
    best = bleu(save(tmp_path, "Quick", 1, 0.9))
    write_report([tmp_path], tmp_path / "out", baseline="Base")
    row = only(records(tmp_path / "out/at-lag.csv"), system="Quick")
    assert (float(row["BLEU"]), float(row["AL_hyp"])) == pytest.approx((best, 1))
    for name in ("at-lag", "gains"):
        assert f"({best:.2f} @ 1.00)" in (tmp_path / f"out/{name}.tex").read_text()


def test_images_are_compared_at_equal_lag_or_at_the_same_setting(report):
    out, _, expected = report
    rows = records(out / "images.csv")
    gain = mean(expected["Ours", 3, seed] - expected["shuffled", 3, seed] for seed in (1, 2))
    assert float(only(rows, system="Ours", setting="lag 3", image="shuffled")["gain"]) == pytest.approx(gain)
    same = only(rows, system="Whole", image="none")
    assert (float(same["gain"]), float(same["p"])) == (0, 1)


def test_the_plot_draws_a_consecutive_system_as_a_level(report):
    out, _, _ = report
    [comparison] = load_comparisons([out.parent])
    figures = [figure for figure in published.load("multi30k") if figure.pair == "en-de"]
    [axes] = plots.draw_curves(comparison, figures, ["Base", "Ours", "Slow", "Whole"]).axes
    lines = {line.get_label(): line for line in axes.lines}
    assert axes.get_xlim()[1] < 7.5  # its lag is about 11
    assert len(set(lines["Whole"].get_ydata())) == 1
    assert lines["GSiMT-Poisson-T5 (published)"].get_xydata().tolist() == [[2.58, 36.23]]
    assert (out / "curves.pdf").read_bytes().startswith(b"%PDF")
    assert (out / "curves.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("other", [{"tokenized": True}, {"unit": "piece"}, {"test_set": 1}, {"pair": "en-fr"}])
def test_unlike_scores_are_kept_apart(tmp_path, save, other):
    save(tmp_path, "A", 3)
    save(tmp_path, "B", 3, **other)
    first, second = load_comparisons([tmp_path])
    assert [[system.label for system in each.systems] for each in (first, second)] == [["A"], ["B"]]
    assert first.title != second.title


def test_a_label_in_two_folders_is_one_system_only_if_the_seeds_differ(tmp_path, save):
    for folder, seed in [("a", 1), ("b", 2), ("c", 1), ("x/a", 1)]:
        save(tmp_path / folder, "Ours", 3, seed=seed)

    def systems(*folders):
        [comparison] = load_comparisons([tmp_path / folder for folder in folders])
        return {system.label: len(system.curve.settings[0].results) for system in comparison.systems}

    assert systems("a", "b", "x/../a") == {"Ours": 2}
    assert systems("a", "c") == {"Ours (a)": 1, "Ours (c)": 1}
    assert systems("a", "x/a") == {f"Ours ({tmp_path / 'a'})": 1, f"Ours ({tmp_path / 'x/a'})": 1}


def test_the_users_lag_gets_a_column_and_a_consecutive_baseline_holds_at_every_lag(report):
    out, _, _ = report
    [comparison] = load_comparisons([out.parent])
    _, gains = tables.fixed_lag_tables(comparison, "Whole", 2.58)
    assert only(gains.records, system="Ours", AL_hyp=2.58)["gain"] < 0


def test_published_figures_join_only_their_own_pair_and_set_up(tmp_path, save, monkeypatch):
    save(tmp_path, "Ours", 3, sentences=1000, tokenized=True)
    assert "No published" in write_report([tmp_path], tmp_path, published="multi30k")  # as many sentences, but others
    monkeypatch.setitem(published.FINGERPRINTS, ("en-de", "test2016"), load_comparisons([tmp_path])[0].fingerprint)
    save(tmp_path, "Ours", 3, pair="en-fr")
    text = write_report([tmp_path], tmp_path, published="multi30k")
    [same, other] = sorted(tmp_path.glob("published*.csv"), key=lambda path: len(path.name))
    assert only(records(same), system="DEC-OD", differs_in="")["bleu"] == "34.4"
    assert only(records(other), system="DEC-OD", differs_in="test set, tokenisation")["bleu"] == "57.9"
    assert text.count("No published") == 1
    assert len(records(tmp_path / "overview.csv")) == 2


@pytest.fixture(scope="module")
def awkward(tmp_path_factory, save, wait_k):
    run = tmp_path_factory.mktemp("awkward")
    for label in (AWKWARD, "[1]_\x1b[2J\n"):
        for k in (1, 4):
            save(run, label, k, pair="$\\bad$", split="../up")
    silent = [replace(instance, prediction="", prediction_length=0, delays=[]) for instance in wait_k(1)]
    save_point(run, Point("Silent", "rl", "../up", 1, "none", "$\\bad$"), silent)
    return run / "out", write_report([run], run / "out", baseline=AWKWARD)


def test_users_text_stays_text(awkward):
    out, text = awkward
    assert AWKWARD in text
    assert "\x1b" not in text
    assert records(out / "main.csv")[0]["system"] == "'" + AWKWARD
    tokens = MarkdownIt().enable("table").parse((out / "report.md").read_text(encoding="utf-8"))
    assert [("text", AWKWARD)] in [[(part.type, part.content) for part in token.children or []] for token in tokens]
    assert r"\$\textbackslash{}bad\{" in (out / "main.tex").read_text(encoding="utf-8")


def test_a_system_that_writes_nothing_has_no_lag(awkward):
    out, _ = awkward
    row = only(records(out / "main.csv"), system="Silent")
    assert (float(row["BLEU"]), row["AL_hyp"], float(row["empty"])) == (0, "", 40)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_tables_compile(report, awkward, tmp_path):
    body = "\\clearpage\n".join(path.read_text() for out in (report[0], awkward[0]) for path in out.glob("*.tex"))
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "paper.tex").write_text(f"{preamble}\n{body}\\end{{document}}")
    result = subprocess.run(["pdflatex", "-interaction=nonstopmode", "paper"], cwd=tmp_path, capture_output=True)
    assert result.returncode == 0, result.stdout


def test_mistakes_are_named_before_anything_is_written(tmp_path, save):
    save(tmp_path / "run", "Wait-k", 3)
    for folder, options, message in [
        ("none", {}, "none holds no results"),
        ("run", {"baseline": "wait-k"}, "Did you mean 'Wait-k'"),
        ("run", {"published": "wmt"}, "multi30k, wmt15"),
    ]:
        with pytest.raises(UserError, match=message):
            write_report([tmp_path / folder], tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
