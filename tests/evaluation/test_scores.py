"""The metrics against SimulEval, OmniSTEval and sacrebleu themselves."""

import json
import math
import random
import subprocess
import sys

import pytest
import sacrebleu
from omnisteval.data import Instance as OmniInstance
from omnisteval.scoring import YAALScorer
from simuleval.evaluator.instance import LogInstance, TextToTextInstance
from simuleval.evaluator.scorers.latency_scorer import LATENCY_SCORERS_DICT

from mmsimt.evaluation.logs import Instance, read_log
from mmsimt.evaluation.scores import bleu_and_lag, score
from mmsimt_common.errors import UserError

pytestmark = pytest.mark.filterwarnings("ignore:The 'warn' method")  # SimulEval's, on an empty hypothesis


def random_log(seed, speech):
    """With empty hypotheses, writes before any read, unread sources, and lengths far from the reference's."""
    chance = random.Random(seed)

    def text(words):
        return " ".join(chance.choices(["a", "Dog", "runs.", "é,", "3.5", "&amp;"], k=words))

    lines = []
    for index in range(25):
        written = 0 if index % 10 == 3 else chance.randint(1, 20)
        if speech:
            length, step = chance.uniform(200, 6000), chance.choice([130, 300, 640.5])
            source = [f"{index}.wav", "samplerate: 16000 Hz"]
        else:
            length, step = chance.randint(1, 15), 1
            source = text(length)
        delays = sorted(min(length, step * chance.randint(0, int(1.3 * length / step) + 1)) for _ in range(written))
        computing = sorted(chance.uniform(1, 900) for _ in delays)
        elapsed = [delay + time if speech else 0 for delay, time in zip(delays, computing, strict=True)]
        line = {"index": index, "source": source, "source_length": length, "delays": delays, "elapsed": elapsed}
        lines.append(line | {"prediction": text(written), "reference": text(chance.randint(0, 20))})
    return lines


def simuleval_text_instance(line):
    """As during a SimulEval run. Its own log reader takes every source for speech, which changes ATD."""
    instance = TextToTextInstance(line["index"], None, None)
    instance.source, instance.reference, instance.delays = line["source"].split(), line["reference"], line["delays"]
    instance.latency_unit = "word"
    return instance


def scores_of(lines, tmp_path):
    path = tmp_path / "instances.log"
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return score(read_log(path))


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(("speech", "aware"), [(False, False), (True, False), (True, True)])
def test_latency_equals_simuleval_and_omnisteval(seed, speech, aware, tmp_path):
    lines = random_log(seed, speech)
    theirs = dict(
        enumerate(LogInstance(json.dumps(line)) if speech else simuleval_text_instance(line) for line in lines)
    )
    expected = {name: LATENCY_SCORERS_DICT[name](aware)(theirs) for name in ("AL", "LAAL", "DAL", "AP", "ATD")}
    expected["AL_hyp"] = LATENCY_SCORERS_DICT["AL"](aware, use_ref_len=False)(theirs)
    omni = [OmniInstance.from_dict(x | {"emission_cu": x["delays"], "emission_ca": x["elapsed"]}) for x in lines]
    expected["YAAL"] = YAALScorer(computation_aware=aware)(omni)

    ours = scores_of(lines, tmp_path)
    assert {name: ours[name + "_CA" * aware] for name in expected} == pytest.approx(expected, rel=1e-9)
    assert (ours["empty"], ours["sentences"], ours["unit"]) == (3, 25, "ms" if speech else "word")


def test_without_references_the_hypothesis_gives_the_length(tmp_path):
    lines = [line | {"reference": None} for line in random_log(0, speech=False)]
    theirs = dict(enumerate(map(simuleval_text_instance, lines)))
    ours = scores_of(lines, tmp_path)
    for name in ("AL", "LAAL", "AP"):
        assert ours[name] == pytest.approx(LATENCY_SCORERS_DICT[name]()(theirs))
    assert ours["BLEU"] is ours["chrF"] is ours["signature"] is None


def test_a_log_in_characters_equals_simuleval(tmp_path):
    line = {"index": 0, "source": "a dog runs", "source_length": 3, "delays": [1, 2, 2, 3]}
    line |= {"prediction": "小狗在跑", "reference": "一只狗在奔跑\n"}
    theirs = {0: LogInstance(json.dumps(line), latency_unit="char")}
    assert scores_of([line], tmp_path)["AL"] == pytest.approx(LATENCY_SCORERS_DICT["AL"]()(theirs))


@pytest.mark.parametrize("tokenized", [False, True])
def test_quality_equals_sacrebleu(tokenized, tmp_path):
    lines = random_log(1, speech=False)
    hypotheses, references = [line["prediction"] for line in lines], [[line["reference"] for line in lines]]
    metric = sacrebleu.BLEU(tokenize="none" if tokenized else None)
    expected = metric.corpus_score(hypotheses, references)
    ours = scores_of([line | {"tokenized": tokenized} for line in lines], tmp_path)
    assert (ours["BLEU"], ours["length_ratio"]) == (expected.score, expected.ratio)
    assert ours["signature"] == str(metric.get_signature())
    assert ours["chrF"] == sacrebleu.corpus_chrf(hypotheses, references).score


def test_tokenised_text_is_scored_as_such_without_a_warning(caplog):
    instances = [Instance(n, "a", 1, "b c d e .", 5, [1] * 5, [], "b c d e .", tokenized=True) for n in range(150)]
    assert "tok:none" in score(instances)["signature"]
    assert not caplog.records


def test_consecutive_wait_is_the_mean_run_of_reads():
    # R R W W R W R R R W has runs of 2, 1 and 3.
    assert score([Instance(0, "a b c d e f", 6, "w x y z", 4, [2, 2, 3, 6])])["CW"] == 2


def test_subwords_use_the_references_length_in_subwords():
    scores = score([Instance(0, "a b", 4, "xy", 3, [1, 2, 4], [5.0, 6.0, 7.0], "xz", "piece", reference_length=8)])
    assert scores["AL"] == pytest.approx((1 + (2 - 0.5) + (4 - 1)) / 3)
    assert "AL_CA" not in scores  # milliseconds cannot be added to subwords


def test_undefined_scores_are_null():
    silent = [Instance(0, "a", 1, "", 0, [], [], "b"), Instance(1, "", 0, "", 0, [], [], "")]
    scores = json.loads(json.dumps(score(silent), allow_nan=False))
    assert (scores["BLEU"], scores["AL"], scores["YAAL"], scores["empty"]) == (0, None, None, 2)
    assert math.isnan(bleu_and_lag(silent)[1])
    with pytest.raises(UserError, match="no sentences"):
        score([])


def test_the_quick_scores_are_the_same_scores(wait_k):
    instances = wait_k(3)
    assert bleu_and_lag(instances) == (score(instances)["BLEU"], pytest.approx(3))


def test_scoring_imports_nothing_heavy():
    code = "import sys, mmsimt.evaluation.results; print(sorted({'torch', 'pandas', 'matplotlib'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
