"""Sentences of the kinds that a model of captions gets wrong unless it is helped."""

import random
import re
import runpy
from pathlib import Path

import pytest

from mmsimt import Translator
from mmsimt.config.parts import POLICIES

ROOT = Path(__file__).parents[2]
LINE = "The ball has found the old door. The box hides the U.S. The spike pulls 317 cups."


@pytest.mark.parametrize("pair", ["de", "fr", "cs"])
def test_the_shipped_model_passes_the_challenge_set(pair):
    counts = runpy.run_path(ROOT / "scripts/everyday.py")["pass_counts"](
        Translator.load(f"multi30k-en-{pair}", "cpu"), "tune"
    )
    passed, total = counts.pop("negation")
    assert passed >= 0.8 * total
    assert [kind for kind in ("number", "name", "loop", "second", "notice") if counts[kind][0] < counts[kind][1]] == []


def test_local_agreement_does_not_end_a_sentence_where_a_prefix_does():
    line = "a man in a wheelchair and wearing a red jogging suit is carrying a torch ."
    (result,) = Translator.load("multi30k-en-de", "cpu").translate([line], "local-agreement:n=1", tokenized=True)
    assert result.delays[-1] == 16 and "." not in result.text.split()[:-1]


@pytest.mark.parametrize("policy", ["gsimt", "wait-k:k=2", "consecutive:beam=2"])
def test_each_sentence_of_a_line_is_translated_as_if_alone(translator, policy):
    parts = ["The ball has found the old door.", "The box hides the big cup now."]
    whole, first, second = translator.translate([" ".join(parts), *parts], policy)
    assert whole.text == f"{first.text} {second.text}"
    assert (whole.delays, whole.source_length) == ([*first.delays, *(7 + each for each in second.delays)], 14)


def test_a_stream_cuts_a_line_as_a_file_does(translator):
    (result,), stream, words, delays = translator.translate([LINE]), translator.stream(), [], []
    for number, word in enumerate(LINE.split(), 1):
        words += (released := stream.push(word, final=number == result.source_length))
        delays += [number] * len(released)
    assert (words, delays, stream.delays) == (result.text.split(), result.delays, result.delays)


def test_numbers_come_through_a_model_that_has_never_seen_one(translator):
    (result,) = translator.translate(["The ball pushes 317 cups for $3.50."])
    assert re.findall(r"\S*\d", result.text) == ["317", "$3.50"] and result.text.endswith(".")


@pytest.mark.parametrize("architecture", ["transformer", "gru"])
def test_no_policy_lets_a_random_network_loop(untrained, architecture):
    translator, draw = untrained(architecture=architecture), random.Random(0)
    lines = [" ".join(draw.sample(sorted(set(LINE.lower().split())), 6)) for _ in range(8)]
    general = [name for name in POLICIES.built_in if not POLICIES.find(name).needs_architecture]
    for results in translator.sweep(lines, [*general, "consecutive:beam=3"], tokenized=True):
        assert any(result.text for result in results)
        assert not any(re.search(r" ((?:\S+ ){1,4})\1\1", f" {result.text} ") for result in results)


def test_a_source_that_repeats_itself_may_be_followed():
    text = Translator.load("multi30k-en-de", "cpu").translate(["A dog and a dog and a dog and a dog run."])[0].text
    assert text.count("Hund") >= 3


def test_unknown_input_gets_one_notice_and_captions_none(command, tmp_path):
    (path := tmp_path / "input").write_text("你好\n你好\n")
    assert command("translate", "multi30k-en-de", "--input", path).stderr.count("unknown to the model") == 1
    path.write_text("A dog runs on the beach.\nA skateboarder does an ollie.\n")
    assert command("translate", "multi30k-en-de", "--input", path).stderr == ""
