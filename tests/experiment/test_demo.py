"""What the demo's models have learned."""

import pytest

from mmsimt.evaluation.results import load_points


@pytest.fixture(scope="module")
def results(demo_run):
    return {
        (each.point.system, each.point.policy, each.point.image): each
        for each in load_points(demo_run)
        if each.point.split == "test"
    }


def test_the_learned_policy_waits_where_the_word_order_demands_it(results):
    # "the box has found the old door ." goes on at once; "the box finds the old door today ." must wait for "today".
    fifth_word = {True: [], False: []}
    for instance in results["GSiMT", "gsimt:threshold=0.5", "right"].instances():
        assert instance.delays[3] <= 4
        fifth_word[" has " in instance.source].append(instance.delays[4])
    assert max(fifth_word[True]) <= 5 and set(fifth_word[False]) == {7}


def test_it_beats_wait_k_at_a_lower_lag(results):
    learned = results["GSiMT", "gsimt:threshold=0.5", "right"].scores
    for system in ("Wait-k", "DEC-OD"):
        fixed = results[system, "wait-k:k=2", "right"].scores
        assert learned["BLEU"] > fixed["BLEU"] + 5 > 85 and learned["AL_hyp"] < fixed["AL_hyp"]


def test_the_right_picture_beats_a_shuffled_one_and_none(results):
    bleu = {
        image: results["GSiMT", "gsimt:threshold=0.5", image].scores["BLEU"] for image in ("right", "shuffled", "none")
    }
    assert bleu["right"] > max(bleu["shuffled"], bleu["none"]) + 10
