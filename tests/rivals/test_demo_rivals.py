import pytest

import mmsimt
from mmsimt import UserError
from mmsimt.config.loading import load_experiment

LINES = ["The ball has found the old door.", "Box", "Unseen wörds arrive in many pieces. The spike pulls it"]
RIVALS = {"hmt": "HMT", "itst": "ITST", "nast": "NAST"}


@pytest.fixture(scope="module")
def run(shapes, shape_features, tmp_path_factory):
    overrides = {
        "data.root": shapes,
        "features.file": shape_features,
        "systems.translator": None,
        "report.baseline": None,
    }
    return mmsimt.run("configs/demo-rivals.yaml", tmp_path_factory.mktemp("rivals"), overrides=overrides)


@pytest.mark.parametrize("name", RIVALS)
def test_each_learns_the_drawn_corpus_with_its_pictures(run, name):
    points = run.results.query(f"system == '{RIVALS[name]}' and split == 'test' and AL_hyp < 3.5")
    assert points["BLEU"].max() > 85


@pytest.mark.parametrize("name", RIVALS)
def test_a_stream_which_cannot_peek_gives_what_a_batch_gives(run, shapes, name):
    translator, image = run.translator(name), shapes / "images" / "test-3.png"
    for line, result in zip(LINES, translator.translate(LINES, images=[image] * 3), strict=True):
        stream, words = translator.stream(image=image), line.split()
        written = [each for read, word in enumerate(words, 1) for each in stream.push(word, read == len(words))]
        assert (" ".join(written), [word.delay for word in written]) == (result.text, result.delays)


def test_nast_is_a_non_autoregressive_translator_under_consecutive(run, shapes):
    translator, images = run.translator("nast"), [shapes / "images" / "test-3.png"]
    (streamed,), (whole,) = translator.sweep(LINES[:1], [None, "consecutive"], images)
    assert whole.text == streamed.text and set(whole.delays) == {7}
    with pytest.raises(UserError, match="no probability"):
        translator.score(LINES[:1], LINES[:1], images=images)


def test_the_bigram_stage_goes_on_from_ctc(run, shapes, shape_features, tmp_path):
    training = {"epochs": 1, "pairs": 300, "learning_rate": 1e-4, "options": {"loss": "bigrams"}}
    systems = {
        **dict.fromkeys(["translator", "hmt", "itst"]),
        "nast": {"init": str(run.folder / "models/nast"), "training": training},
    }
    overrides = {"data.root": shapes, "features.file": shape_features, "systems": systems, "report.baseline": None}
    assert mmsimt.run("configs/demo-rivals.yaml", tmp_path, overrides=overrides).results["BLEU"].min() > 80


def test_a_part_of_one_rival_does_not_go_with_another_network(translator):
    with pytest.raises(UserError, match="architecture: itst"):
        translator.policy("itst")
    with pytest.raises(UserError, match="architecture: hmt"):
        load_experiment("configs/demo.yaml", ["systems.translator.training.objective=hmt"])
    with pytest.raises(UserError, match="objective: nast"):
        load_experiment("configs/demo.yaml", ["systems.translator.model.architecture=nast"])
