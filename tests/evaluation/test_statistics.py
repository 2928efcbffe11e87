import numpy as np
import pytest
import sacrebleu
from sacrebleu.significance import PairedTest

from mmsimt.evaluation import statistics
from mmsimt.evaluation.metrics import quality
from mmsimt.evaluation.scores import score


def samples(instances):
    return statistics.resample(statistics.sentence_statistics(instances))


def test_a_sample_is_the_score_of_the_sentences_drawn(wait_k):
    instances = wait_k(1)[:20] + wait_k(5)[20:]
    instances[3].prediction, instances[3].delays = "", []
    bleu, lags = samples(instances)
    for sample in (0, 1, 500, 1000):
        drawn = [instances[index] for index in np.repeat(range(40), statistics.draws(40)[sample])]
        expected = score(drawn)
        assert (bleu[sample], lags[sample], 40) == pytest.approx((expected["BLEU"], expected["AL_hyp"], len(drawn)))
    assert bleu[0] == pytest.approx(score(instances)["BLEU"])


def test_vectorised_bleu_equals_sacrebleu_with_missing_ngrams_too():
    random = np.random.default_rng(0)
    totals = -np.sort(-random.integers(0, 9, (300, 4)))
    sums = np.column_stack([totals[:, 0], random.integers(0, 9, 300), random.integers(0, totals + 1), totals])
    expected = [sacrebleu.BLEU.compute_bleu(row[2:6], row[6:], *row[:2], "exp").score for row in sums.tolist()]
    assert quality.bleu_of_sums(sums) == pytest.approx(expected)


def test_the_interval_is_as_wide_as_sacrebleus(wait_k):
    instances = wait_k(3, sentences=200)
    systems = [(name, [instance.prediction for instance in instances]) for name in "ab"]
    references = [[instance.reference for instance in instances]]
    _, results = PairedTest(systems, {"BLEU": sacrebleu.BLEU()}, references, test_type="bs")()
    theirs = results["BLEU"][0]
    low, high = statistics.bleu_interval(instances)
    assert (high - low) / 2 == pytest.approx(theirs.ci, rel=0.12)
    assert (high + low) / 2 == pytest.approx(theirs.score, abs=0.3)


def test_the_paired_test_keeps_its_level_and_finds_a_real_difference(wait_k):
    equals = [samples(wait_k(3, 0.7, seed, sentences=60))[0] for seed in range(200)]
    p_values = np.array([statistics.p_value(a - b) for a, b in zip(equals[::2], equals[1::2], strict=True)])
    assert np.mean(p_values < 0.05) <= 0.12
    assert 0.35 <= np.mean(p_values < 0.5) <= 0.65
    assert statistics.p_value(equals[0] - equals[0]) == 1
    # A small gain on the same sentences, which two overlapping intervals would not show.
    better = samples(wait_k(3, 0.73, 0, sentences=60))[0]
    assert statistics.interval(better)[0] < statistics.interval(equals[0])[1]
    assert statistics.p_value(better - equals[0]) < 0.01


def test_each_sample_is_interpolated_along_its_own_lags():
    bleu = np.array([[30.0, 30, 30], [20, 20, 20]])
    lags = np.array([[4.0, 3, 4], [2, 1, 2.8]])
    assert statistics.bleu_at_lag(bleu, lags, 2.5) == pytest.approx([22.5, 27.5, 20])
    assert statistics.bleu_at_lag(bleu, lags, 1.9) is None
    assert statistics.bleu_at_lag(bleu, lags, 4.1) is None
