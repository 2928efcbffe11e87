"""Logs of other tools score as those tools score them, or are refused by name."""

import json

import pytest
import sacrebleu

from mmsimt.evaluation.logs import read_log
from mmsimt.evaluation.scores import score
from mmsimt_common.errors import UserError

LINE = {
    "index": 0,
    "source": "a b c d",
    "source_length": 4,
    "prediction": "w x y z",
    "delays": [1, 2, 3, 4],
    "reference": "w x y z",
}


@pytest.fixture
def log(tmp_path):
    def write(*changes, name="instances.log"):
        (tmp_path / name).write_text("".join(json.dumps(LINE | each) + "\n" for each in changes))
        return tmp_path / name

    return write


@pytest.mark.parametrize(("reference", "words"), [("w x y\u00a0z", 3), ("w x  y z", 5), ("w x y z \n", 5)])
def test_only_a_plain_space_parts_the_references_words(log, reference, words):
    assert score(read_log(log({"reference": reference})))["AL"] == pytest.approx(2.5 - 1.5 * 4 / words)


def test_strings_are_scored_as_they_are(log):
    prediction, reference = "un café très fort ici .", "un cafe\u0301 très fort ici ."
    ours = score(read_log(log({"prediction": prediction, "reference": reference, "delays": [4] * 6})))
    assert ours["BLEU"] == sacrebleu.corpus_bleu([prediction], [[reference]]).score < 100


@pytest.mark.parametrize(
    ("prediction", "reference", "tokenizer"),
    [
        ("两只狗在雪地里玩。", "两只小狗在雪地里玩。", "zh"),
        ("犬が雪の中で遊んでいる。", "二匹の犬が雪の中で遊んでいる。", "ja-mecab"),
        ("สุนัขวิ่งเร็ว", "สุนัขวิ่งช้า", "char"),
    ],
)
def test_a_script_without_spaces_gets_sacrebleus_tokenizer(log, command, prediction, reference, tokenizer):
    path = log({"prediction": prediction, "reference": reference, "delays": [4] * len(prediction)})
    for options, wanted in (((), tokenizer), (("--bleu-tokenizer", "char"), "char")):
        expected = sacrebleu.corpus_bleu([prediction], [[reference]], tokenize=wanted).score
        assert json.loads(command("score", path, "--json", *options).stdout)["BLEU"] == expected > 0


@pytest.mark.parametrize(
    ("changes", "lags"),
    [
        ({"delays": [2, 3, 5, 5, 5]}, (2.3333, 0.8, 2.6)),
        (
            {
                "source": ["a.wav", "16000 Hz"],
                "source_length": 3000,
                "delays": [600, 900, 1500, 2000, 3000],
                "reference": "w x",
            },
            (200, 0.5333, 600),
        ),
    ],
)
def test_simuleval_1_0_counts_its_end_mark(log, changes, lags):
    """The figures are those of SimulEval 1.0.2's own functions."""
    scores = score(read_log(log({"prediction": "w x y z </s>", "reference_length": 4, "metric": {}} | changes)))
    assert (scores["AL"], scores["AP"], scores["DAL"]) == pytest.approx(lags, abs=1e-3)
    assert scores["length_ratio"] in (1, 2)


def test_delays_of_subwords_give_the_lags_that_need_no_reference(log):
    scores = score(read_log(log({"delays": [1, 1, 2, 3, 4, 4, 4, 4], "prediction_spm": list("abcdefgh")})))
    assert (scores["BLEU"], scores["DAL"], scores["AL"], scores["AP"]) == (pytest.approx(100), 1.5625, None, None)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([{}, {"index": 2}], "lacks the sentence of index 1"),
        ([{"delays": [1, 2, 3, 5]}], "past the end of the source"),
        ([{"prediction": "0_pred.wav", "durations": [1]}], "speech output"),
        ([{"delays": None, "emission_cu": [1]}], "OmniSTEval"),
        ([{"prediction": None, "total_audio_processed": 1}], "simulstream"),
    ],
)
def test_what_cannot_be_scored_is_named(log, lines, message):
    with pytest.raises(UserError, match=message):
        read_log(log(*lines))


def test_a_filed_log_shares_a_table_with_our_results_on_the_same_sentences(command, log, tiny_model, shapes, tmp_path):
    files = "--source", shapes / "valid.en", "--reference", shapes / "valid.de"
    command("evaluate", tiny_model, *files, "--policy", "wait-k", "--split", "dev", "--out", tmp_path / "ours")
    theirs = next((tmp_path / "ours/results").glob("*.log")).read_text()
    (path := tmp_path / "instances.log").write_text(theirs)
    filing = "score", path, "--out", tmp_path / "theirs", "--label", "Theirs"
    assert command(*filing).returncode == command(*filing).returncode == 0
    printed = command("report", tmp_path / "ours", tmp_path / "theirs", "--out", tmp_path / "report").stdout
    assert printed.count("sentences") == 1 and "en-de, dev" in printed and "Theirs" in printed
    path.write_text(theirs.replace('"prediction": "die', '"prediction": "der'))
    assert "--setting" in command(*filing).stderr
