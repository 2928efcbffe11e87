"""The exported backend against the torch one, which the conformance tests hold to a decoder without caches."""

import logging

import numpy as np
import pytest
import torch

from mmsimt import Translator, UserError
from mmsimt.backends import NativeBackend, graphs
from mmsimt.backends.exported import ExportedBackend

LINES = ["A dog runs.", "Two men in hard hats are looking at a very long ladder, and a child waves at them. Yes.", "Hi"]
POLICIES = [
    None,
    "wait-k:k=1",
    "consecutive:beam=3",
    "align-att:f=2",
    "local-agreement",
    "wait-if-worse",
    "gsimt:zeta=1",
]


@pytest.fixture(autouse=True, scope="module")
def exporting(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("MMSIMT_BACKEND")
        patch.setenv("MMSIMT_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="module")
def shipped(exporting):
    translator = Translator.load("multi30k-en-de", "cpu")
    assert type(translator.engine().backend) is ExportedBackend
    return translator


@pytest.fixture(scope="module")
def drawn(exporting, tiny_model):
    translator = Translator.load(tiny_model, "cpu")
    assert type(translator.engine().backend) is ExportedBackend
    return translator


def pictures(translator, counts):
    random, width = np.random.default_rng(0), translator.model.card.detector.width
    return [random.normal(size=(count, width)).astype(np.float16) if count else None for count in counts]


@pytest.mark.parametrize("counts", [(0, 0, 0), (3, 0, 26)])
@pytest.mark.parametrize("name", ["shipped", "drawn"])
def test_it_gives_the_words_delays_and_scores_of_torch(request, name, counts):
    fast = request.getfixturevalue(name)
    slow, images = Translator(fast.model), pictures(fast, counts)
    expected = slow.sweep(LINES, POLICIES, images)
    assert fast.sweep(LINES, POLICIES, images) == expected
    targets = [each.text for each in expected[0]]
    assert fast.score(LINES, targets, "wait-k", images) == pytest.approx(
        slow.score(LINES, targets, "wait-k", images), abs=1e-2
    )
    for line, image, wanted in zip(LINES, images, expected[0], strict=True):
        stream, words = fast.stream(image=image), line.split()
        written = [own for read, word in enumerate(words, 1) for own in stream.push(word, read == len(words))]
        assert (" ".join(written), [word.delay for word in written]) == (wanted.text, wanted.delays)


def test_its_caches_keep_their_content_as_streams_join_and_a_sentence_grows(shipped):
    words = ("a man in a blue shirt and a woman with two small dogs walk past the old fountain while " * 5).split()
    outputs = []
    for translator in (shipped, Translator(shipped.model)):
        streams, engine = [translator.stream() for _ in range(5)], translator.engine()
        outputs.append([])
        for beat in range(len(words)):
            for number, stream in enumerate(streams[: 1 + beat // 7]):
                stream.engine = engine
                outputs[-1].append(stream.push(words[beat - number]))
    assert outputs[0] == outputs[1]
    assert sum(map(len, outputs[0])) > 100


def test_stored_graphs_serve_other_weights_and_follow_the_threads(drawn, tiny_model, monkeypatch):
    monkeypatch.setattr(graphs, "_export", None)
    other = Translator.load(tiny_model, "cpu")
    for parameter in other.model.network.parameters():
        parameter.data += 0.3 * torch.randn(parameter.shape, generator=torch.Generator().manual_seed(0))
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    session = other.engine().backend._graphs["join"]._session
    assert session.get_session_options().intra_op_num_threads == 2
    assert other.translate(LINES) == Translator(other.model).translate(LINES) != drawn.translate(LINES)


def test_int8_is_close_to_float32_and_is_scored_apart(drawn, tiny_model, shapes):
    lines, small = (shapes / "test.en").read_text().splitlines(), Translator.load(tiny_model, "cpu", precision="int8")
    references = (shapes / "test.de").read_text().splitlines()
    errors = np.abs(np.subtract(small.score(lines, references), drawn.score(lines, references)))
    assert 0.001 < errors.mean() < 0.1  # nats for a sentence
    assert small.model.description_digest() != drawn.model.description_digest()


def test_torch_is_kept_for_a_few_sentences_and_on_request(drawn, tiny_model, monkeypatch):
    fresh = Translator.load(tiny_model, "cpu")
    assert [type(fresh.engine(150).backend) for _ in range(2)] == [NativeBackend, ExportedBackend]
    monkeypatch.setenv("MMSIMT_BACKEND", "torch")
    assert type(Translator.load(tiny_model, "cpu").engine().backend) is NativeBackend


def test_a_cache_that_cannot_be_written_costs_only_speed(tiny_model, tmp_path, monkeypatch, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setenv("MMSIMT_CACHE", str(tmp_path / "file"))
    with caplog.at_level(logging.WARNING):
        assert type(Translator.load(tiny_model, "cpu").engine().backend) is NativeBackend
    assert "could not be exported" in caplog.text


def test_a_damaged_graph_is_made_again(drawn, tiny_model):
    for path in graphs.cache_folder().glob("graphs/*/writing.onnx"):
        path.write_bytes(path.read_bytes()[:100])
    again = Translator.load(tiny_model, "cpu")
    assert type(again.engine().backend) is ExportedBackend
    assert again.translate(LINES) == drawn.translate(LINES)


def test_int8_is_refused_for_a_gru(demo_run):
    with pytest.raises(UserError, match="int8 is for mmsimt's own Transformer"):
        Translator.load(demo_run / "models" / "dec-od", "cpu", precision="int8")
