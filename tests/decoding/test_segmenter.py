import itertools
import json
import pickle
import sys
from dataclasses import replace

import pytest
import torch

from mmsimt import Translator
from mmsimt.decoding.segmenter import MAX_CHARACTERS, Segmenter, as_spoken
from mmsimt.evaluation.testset import TestSet
from mmsimt.evaluation.unsegmented import realign, score_unsegmented
from mmsimt.models.heads import REACH
from mmsimt_common.errors import UserError


@pytest.fixture(scope="module")
def segmenting(segmenting_model):
    return Translator.load(segmenting_model, "cpu")


@pytest.fixture(scope="module")
def lines(shapes):
    return (shapes / "test.en").read_text().splitlines()[:20]


def cut(model, text):
    segmenter = Segmenter(model)
    passed = [each for word in text.split() for each in segmenter.add(word)] + segmenter.finish()
    return "".join(word + ("\n" if last else " ") for word, last in passed).splitlines()


def scripted(model, began):
    """A segmenter whose tagger gives these probabilities, one row for each call."""
    segmenter, rows = Segmenter(model), iter(began)
    segmenter._tag = lambda words: next(rows)
    return segmenter


def test_training_adds_a_small_head_and_changes_nothing_else(segmenting, translator):
    before, after = translator.model.network.state_dict(), segmenting.model.network.state_dict()
    assert all(torch.equal(weight, after[name]) for name, weight in before.items())
    assert {name.split(".")[1] for name in after.keys() - before.keys()} == {"segmenter"}
    assert sum(parameter.numel() for parameter in segmenting.model.network.heads["segmenter"].parameters()) < 150_000


def test_it_finds_the_sentences_and_restores_their_full_stops(segmenting, lines):
    assert cut(segmenting.model, " ".join(lines).replace(" .", "")) == lines


def test_punctuation_that_is_there_is_used(segmenting):
    text = "The ball hides Mr. Cup! The box , the spike"
    segmenter = scripted(segmenting.model, itertools.repeat([0.0] * REACH))
    passed = [each for word in text.split() for each in segmenter.add(word)] + segmenter.finish()
    assert [word for word, _ in passed] == [*text.split(), "."]
    assert [word for word, last in passed if last] == ["Cup!", "."]


def test_a_word_waits_only_while_a_boundary_is_in_doubt(segmenting):
    no, doubt = [0.0] * REACH, [0.6] * REACH
    segmenter = scripted(segmenting.model, [no, no, doubt, no, doubt, [0, 1, 0, 0], no, *[doubt] * REACH, no])
    assert [segmenter.add(word) for word in "abcdefghij"] == [
        [("a", False)],
        [("b", False)],
        [],
        [("c", False), ("d", False)],
        [],
        [(".", True), ("e", False), ("f", False)],
        *[[]] * (REACH - 1),
        [(".", True), *[(word, False) for word in "ghij"]],
    ]


@pytest.mark.parametrize("word", ["big", ","])
def test_text_with_no_boundary_is_cut_at_the_limit(segmenting, word):
    segmenter = scripted(segmenting.model, itertools.repeat([0.0] * REACH))
    passed = [each for _ in range(1000) for each in segmenter.add(word)]
    sentences = "".join(word + ("\n" if last else " ") for word, last in passed).splitlines()
    assert " ".join(sentences).split().count(word) == 1000
    assert MAX_CHARACTERS - 10 < max(map(len, sentences)) < MAX_CHARACTERS + 10


def test_a_stream_gives_the_translations_of_its_sentences(segmenting, lines):
    source = " ".join(lines).replace(" .", "").split()
    stream = segmenting.stream(tokenized=True, segment=True)
    words, delays = [], []
    for number, word in enumerate(source, 1):
        released = stream.push(word, final=number == len(source))
        words += released
        delays += [number] * len(released)
    assert " ".join(words) == " ".join(result.text for result in segmenting.translate(lines, tokenized=True))
    assert stream.push(" ".join(source), final=True) == words
    assert stream.delays == delays


def test_an_endless_stream_does_not_grow(segmenting, lines):
    stream = segmenting.stream(tokenized=True, segment=True)
    sizes = []
    for _ in range(8):
        for line in lines:
            stream.push(line.removesuffix(" ."))
        held = [(each.source.pieces, each.pieces) for each in stream.hypotheses()]
        sizes.append((len(pickle.dumps(held)), len(stream.delays), stream.engine.backend._row_places.count))
    assert stream.read > 1024 and len(set(sizes)) == 1


def test_a_model_without_the_head_says_how_to_get_it(translator):
    with pytest.raises(UserError, match=r"training\.objective: segmenter"):
        translator.stream(segment=True)


def test_spoken_words_have_no_capitals_or_punctuation():
    written = 'A man\'s "T-shirt", (3.5) - man &apos;s &quot; .'
    assert as_spoken(written.split()) == ["a", "man's", "t-shirt", "3.5", "man", "&apos;s"]


def test_realignment_shares_out_every_word():
    references = ["ein Hund ### rennt", "zwei </s> Katzen", "Ende"]
    assert realign(["Ein", "Hund", "###", "rennt", "zwei", "alte", "</s>", "Katzen", "Ende"], references) == [4, 4, 1]
    assert sum(realign(["Ende"], references)) == 1 and len(realign(["Ende"], references)) == 3
    assert realign([], references) == [0, 0, 0]


def test_evaluate_scores_the_joined_source(command, segmenting_model, shapes, monkeypatch):
    files = ["--source", shapes / "valid.en", "--reference", shapes / "valid.de", "--tokenized", "--json"]
    arguments = ["evaluate", segmenting_model, *files, "--policy", "consecutive"]
    plain, found = (json.loads(command(*arguments, *more).stdout) for more in ([], ["--segment"]))
    assert found["BLEU"] == found["given"]["BLEU"] == plain["BLEU"]
    # Every sentence has seven words, and its end shows with the next word, but for the last of the 100.
    assert (found["given"]["AL"], found["AL"]) == (7, pytest.approx(7.99))
    monkeypatch.setitem(sys.modules, "mweralign", None)
    assert "pip install '.[segment]" in command(*arguments, "--segment").stderr


def test_the_joined_source_is_scored_with_the_chosen_tokenizer(segmenting, lines):
    test_set = TestSet(lines[:2], ["die kugel ."] * 2, tokenized=True, bleu_tokenizer="char")
    scores = score_unsegmented(test_set, segmenting, "consecutive", {})
    assert "tok:char" in scores["signature"] and "tok:char" in scores["given"]["signature"]


def test_a_pivot_is_scored_in_its_last_language_with_the_boundaries_given(segmenting, untrained, lines):
    model = untrained().model
    pair = model.direction.model_copy(update={"source": "de", "target": "en"})
    pivot = segmenting.then(Translator(replace(model, card=model.card.model_copy(update={"pairs": (pair,)}))))
    references = [result.text for result in pivot.translate(lines[:2], tokenized=True)]
    scores = score_unsegmented(TestSet(lines[:2], references, tokenized=True), pivot, None, {})
    assert scores["given"]["chrF"] == 100


def test_translate_segments_each_line(command, segmenting_model, segmenting, lines, tmp_path):
    texts = [result.text for result in segmenting.translate(lines[:3], tokenized=True)]
    (tmp_path / "in").write_text(f"{lines[0]} {lines[1]}\n\n{lines[2]}\n".replace(" .", ""))
    result = command("translate", segmenting_model, "--input", tmp_path / "in", "--segment", "--tokenized")
    assert result.stdout == f"{texts[0]} {texts[1]}\n\n{texts[2]}\n"
