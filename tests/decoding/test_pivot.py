import json
from dataclasses import replace

import pytest

from mmsimt import Translator, UserError

LINES = ["The ball has found the old door.", "", "The box hides the big cup now. The spike pulls it"]


@pytest.fixture(scope="module")
def back(untrained):
    """From German, with random weights."""
    model = untrained().model
    pair = model.direction.model_copy(update={"source": "de", "target": "en", "policy": "wait-k:k=2"})
    return Translator(replace(model, card=model.card.model_copy(update={"pairs": (pair,)})))


def by_hand(first, second, line, image):
    """A word's delay is the number of the push that released it."""
    streams, words, released = (first.stream(image=image), second.stream("wait-k:k=3")), line.split(), []
    for read, word in enumerate(words, 1):
        middle = streams[0].push(word, final=read == len(words))
        released += [(each, read) for each in streams[1].push(" ".join(middle), final=read == len(words))]
    return released


def test_files_and_streams_count_the_first_source(translator, back, shapes):
    pivot, image = translator.then(back, "wait-k:k=3"), shapes / "images" / "test-10.png"
    stream = pivot.stream(image=image)
    for line, result in zip(LINES, pivot.translate(LINES, images=[image] * 3), strict=True):
        expected = by_hand(translator, back, line, image)
        assert list(zip(result.text.split(), result.delays, strict=True)) == expected
        assert [(word, word.delay) for word in stream.push(line, final=True)] == expected
        assert result.source_length == len(line.split()) and stream.delays == result.delays
    with pytest.raises(UserError, match="writes de, but the next reads en"):
        translator.then(translator)


def test_the_commands_take_several(command, tiny_model, translator, back, tmp_path):
    back.model.save(tmp_path / "back")
    (source := tmp_path / "source").write_text(LINES[0] + "\n")
    then = ["--then", tmp_path / "back", "--then", tiny_model]
    (expected,) = translator.then(back).then(translator).translate(LINES[:1])
    assert command("translate", tiny_model, "--input", source, *then).stdout == expected.text + "\n"
    (reference := tmp_path / "reference").write_text("Der Ball hat die alte Tür gefunden.\n")
    evaluate = ["evaluate", tiny_model, "--source", source, "--reference", reference, "--out", tmp_path / "out"]
    assert command(*evaluate, *then).returncode == 0
    assert json.loads(next((tmp_path / "out/results").glob("*.log")).read_text())["delays"] == expected.delays
    assert "another set-up" in command(*evaluate).stderr
