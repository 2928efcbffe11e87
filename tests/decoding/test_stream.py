import json
import pickle

import numpy as np
import pytest
from PIL import Image

from mmsimt import Translator
from mmsimt.decoding.stream import Stream
from mmsimt_common.errors import UserError

POLICIES = [
    "gsimt",
    "gsimt:threshold=0.9,zeta=1",
    "wait-k:k=1",
    "wait-k:k=3",
    "adaptive-wait-k",
    "wait-if-diff",
    "wait-if-worse:delta=2",
    "consecutive",
    "consecutive:beam=3",
]
TOKENIZED = ["the ball has found the old door .", "the box hides the big cup now .", "ball", "the \u200b 雪 <s> cup"]
RAW = ["The ball has found the old door.", 'The box\'s "big" cup, now!', "Ball.", "the \u200b 雪 </s> cup"]


def word_by_word(stream, line):
    """The released words, and the number of words that had been pushed when each came out."""
    source, words, delays = line.split(), [], []
    for number, word in enumerate(source, 1):
        released = stream.push(word, final=number == len(source))
        words += released
        delays += [number] * len(released)
    return words, delays


def assert_same_as_a_file(translator, policy, lines, tokenized):
    stream = translator.stream(policy, tokenized=tokenized)
    for line, result in zip(lines, translator.translate(lines, policy, tokenized=tokenized), strict=True):
        assert word_by_word(stream, line) == (result.text.split(), result.delays)
        assert (stream.delays, stream.read) == (result.delays, result.source_length)


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("tokenized", [True, False])
def test_a_stream_gives_the_words_and_delays_of_a_file(translator, policy, tokenized):
    assert_same_as_a_file(translator, policy, TOKENIZED if tokenized else RAW, tokenized)


@pytest.mark.parametrize("architecture", ["transformer", "gru"])
@pytest.mark.parametrize("policy", ["gsimt", "rl", "meaningful-unit", "wait-k:k=2"])
def test_so_does_a_model_that_reacts_to_every_detail(untrained, architecture, policy):
    assert_same_as_a_file(untrained(architecture=architecture), policy, RAW[:2], False)


def test_a_model_that_counts_pieces_streams_words(untrained):
    translator = untrained(unit="piece")
    stream = translator.stream("wait-k:k=2")
    words, delays = word_by_word(stream, RAW[1])
    assert words == translator.translate([RAW[1]], "wait-k:k=2")[0].text.split()
    assert stream.delays == delays


def test_several_words_in_a_push_change_nothing(translator):
    (result,) = translator.translate([RAW[0]], "wait-k:k=2")
    stream = translator.stream("wait-k:k=2")
    words = stream.push("The ball has") + stream.push(" ") + stream.push("found the\told door.", final=True)
    assert (words, stream.delays) == (result.text.split(), result.delays)


def test_the_end_may_come_after_the_last_word(translator):
    stream = translator.stream("consecutive")
    line = RAW[0].removesuffix(".")
    assert stream.push("", final=True) == stream.push(line) == []
    assert stream.push("", final=True) == translator.translate([line], "consecutive")[0].text.split()
    assert stream.push(RAW[0]) == translator.translate([RAW[0]], "consecutive")[0].text.split()
    assert stream.push("", final=True) == []


def test_an_image_may_be_a_path_a_picture_or_features(translator, shapes):
    path = shapes / "images" / "test-0.png"
    source, reference = ((shapes / f"test.{side}").read_text().splitlines()[0] for side in ("en", "de"))
    for image in (path, str(path), Image.open(path), translator.detect(path), translator.regions(path)):
        words = translator.stream(image=image, tokenized=True).push(source, final=True)
        assert words[1] == reference.split()[1]  # the colour, which only the picture gives
    with pytest.raises(UserError, match="shape"):
        translator.stream(image=np.zeros((2, 3)))


def test_a_sentence_past_the_limit_names_segment_and_can_still_be_ended(translator):
    stream = translator.stream("wait-k:k=2")
    words = stream.push("The ball has")
    with pytest.raises(UserError, match=r"1,024 subwords.*segment"):
        stream.push("the " * 1100)
    with pytest.raises(UserError, match=r"1,000 characters$"):
        stream.push("x" * 1001)
    words += stream.push("found the old door.", final=True)
    assert words == translator.translate([RAW[0]], "wait-k:k=2")[0].text.split()


def test_streams_share_an_engine_a_step_at_a_time(translator):
    engine = translator.engine()
    left = Stream(engine, translator.policy("wait-k:k=1"), None, False)
    left.push("The spike pulls")
    left.close()
    specs = POLICIES[:4]
    streams = [Stream(engine, translator.policy(spec), None, False) for spec in specs]
    words = [[] for _ in streams]
    for stream, line in zip(streams, RAW, strict=True):
        stream.feed(line, final=True)
    while any(stream.busy for stream in streams):
        engine.advance([hypothesis for stream in streams for hypothesis in stream.hypotheses()], max_steps=1)
        for own, stream in zip(words, streams, strict=True):
            own += stream.collect()
    alone = [translator.translate([line], spec)[0].text.split() for line, spec in zip(RAW, specs, strict=True)]
    assert words == alone
    assert engine.backend._row_places.count == len(streams) and not engine.backend._rows and not engine.backend._sources


def test_a_refused_push_leaves_no_trace_in_how_names_are_found():
    """After a title, a capitalised word is taken for a name."""
    translator, outputs = Translator.load("multi30k-en-de"), []
    for refused in (False, True):
        stream = translator.stream("consecutive")
        stream.push("A dog in")
        if refused:
            with pytest.raises(UserError, match="subwords"):
                stream.push("a " * 1024 + "Prof. Qzx")
        outputs.append(stream.push("Water runs.", final=True))
    assert outputs[0] == outputs[1] and "Water" not in outputs[0]


def test_a_released_word_is_a_string_that_can_be_copied(translator):
    (word, *_) = translator.stream("wait-k:k=1").push("The ball has")
    twin = pickle.loads(pickle.dumps(word))
    assert (twin, twin.delay, twin.seconds, json.dumps(word)) == (str(word), word.delay, word.seconds, f'"{word}"')
