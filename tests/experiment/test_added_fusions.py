"""The adapter and the word prior, on the drawn corpus, whose colour only the picture gives."""

import csv

import numpy as np
import pytest
import torch

from mmsimt import Translator
from mmsimt.config.loading import load_experiment
from mmsimt.config.schema import LatticeConfig
from mmsimt.data.batching import collate
from mmsimt.data.pictures import Imitator
from mmsimt.data.shapes import COLOURS
from mmsimt.decoding.hypothesis import Hypothesis
from mmsimt.evaluation.results import load_points
from mmsimt.experiment import pictures
from mmsimt.experiment.run import run, train
from mmsimt.experiment.systems import Systems
from mmsimt.training.objectives.lattice import fill_lattice, run_towers, score_cells
from mmsimt_common.errors import UserError
from mmsimt_common.processes import ALONE
from mmsimt_features.detectors.spec import Kind
from mmsimt_features.store import FeatureStore

STAGES = {
    "prior": "systems.gsimt.model.fusion=prior",
    "adapter": "systems={gsimt: {init: pictured}, pictured: {init: translator, curves: {}, model: {fusion: adapter}, "
    "training: {objective: anticipation, epochs: 6}}}",
}


@pytest.fixture(scope="module", params=STAGES)
def overrides(request, shapes, shape_features):
    return [
        STAGES[request.param],
        f"data={{root: {shapes}}}",
        f"features.file={shape_features}",
        "model={fusion: none, width: 32, feed_forward: 64}",
        "systems={dec-od: null, gsimt: {curves: {GSiMT: 'gsimt:threshold=0.5'}}}",
        "systems.translator={training: {epochs: 3}, curves: {Wait-k: wait-k}}",
        "report.baseline=Wait-k",
    ]


@pytest.fixture(scope="module")
def out(overrides, tmp_path_factory):
    run(load_experiment("configs/demo.yaml", overrides), out := tmp_path_factory.mktemp("prior"), "cpu")
    return out


def right_colours(instances):
    return np.mean([each.prediction.split()[1] == each.reference.split()[1] for each in instances])


def test_the_picture_gives_the_colour_and_the_report_says_so(out):
    found = {
        each.point.image: each
        for each in load_points(out)
        if (each.point.system, each.point.split) == ("GSiMT", "test")
    }
    shares = {image: right_colours(result.instances()) for image, result in found.items()}
    assert shares["right"] > 0.95 and max(shares["shuffled"], shares["none"]) < 0.4
    rows = list(csv.DictReader((out / "report/images.csv").open()))
    assert {row["image"]: float(row["gain"] or 99) > 10 for row in rows} == dict.fromkeys(shares, True)
    assert '"changed"' in (out / "report/report.html").read_text()


def test_the_translator_never_sees_the_picture(out, shapes):
    with_prior, plain = Translator.load(out), Translator.load(out / "models/translator")
    lines = (shapes / "test.en").read_text().splitlines()[:20]
    images = [None, shapes / "images/test-1.png"] * 10
    assert with_prior.translate(lines, "wait-k", images, True)[::2] == plain.translate(lines[::2], "wait-k", None, True)


@torch.inference_mode()
def test_decoding_sees_the_cells_that_training_scored(out, shapes):
    translator = Translator.load(out)
    model, regions = translator.model, translator.regions(shapes / "images/test-0.png")
    (reader,) = translator.read((shapes / "test.en").read_text().splitlines()[0], True)
    reader.source.regions = regions
    engine, hypothesis = translator.engine(), Hypothesis(reader.source, translator.policy("consecutive"))
    seen = []
    engine.advance([hypothesis], max_steps=1)
    while not hypothesis.done:
        seen.append(engine.backend.predict([hypothesis]))
        engine.advance([hypothesis], max_steps=1)
    target = [*hypothesis.pieces, model.vocabularies.target.end]
    batch = collate(
        (0,), np.array([reader.source.pieces]), np.array([target]), model.vocabularies, "word", model.output
    )
    batch = batch._replace(regions=torch.from_numpy(regions)[None], region_counts=torch.tensor([len(regions)]))
    cells = score_cells(model.network, run_towers(model.network, batch), batch, LatticeConfig())
    lattice = fill_lattice(model.network, cells, batch, LatticeConfig())
    decoded = [float(each.log_probs[0, piece]) for each, piece in zip(seen, target[1:], strict=False)]
    assert decoded == pytest.approx(lattice.token_log_probs[0, 1:, -1].tolist(), abs=0.02)
    lags = [torch.tensor([hypothesis.read - written]) for written in batch.written[0, 1:]]
    head = model.network.heads["action"].requires_grad_(False)
    writing = [
        each.extras.get("writing", head(each.states, each.best, lag)) for each, lag in zip(seen, lags, strict=False)
    ]
    assert [*map(float, writing)] == pytest.approx(lattice.write_logits[0, 1:, -1].tolist(), abs=0.05)
    assert all(float(each.log_probs.exp().sum()) == pytest.approx(1, abs=0.02) for each in seen)


def test_inspect_marks_what_the_picture_changed(out, command, shapes, tmp_path):
    marked = set()
    for number in range(4):
        source, target = ((shapes / f"test.{side}").read_text().splitlines()[number] for side in ("en", "de"))
        picture = shapes / f"images/test-{number}.png"
        printed = command(
            "inspect", out, "--source", source, "--image", picture, "--tokenized", "--out", tmp_path / "a.png"
        )
        words = {word[1:].partition("/")[0] for word in printed.stdout.splitlines()[0].split() if word[0] == "*"}
        assert words <= {target.split()[1]}
        marked |= words
    assert marked and marked < set(COLOURS)


def test_captions_stand_in_for_missing_pictures(out, overrides, shapes, shape_features, tmp_path, monkeypatch):
    """A pretend text tower puts a caption near its picture's first region. Only the shape is in both."""
    store, sources = FeatureStore(shape_features), (shapes / "train.en").read_text().splitlines()
    first = dict(
        zip(sources, store.read(store.rows((shapes / "train.images").read_text().split()))[0][:, 0], strict=True)
    )
    embedded = []

    class Tower:
        def embed_captions(self, texts):
            embedded.extend(texts)
            yield np.stack([first[text] for text in texts])

    monkeypatch.setattr(pictures, "kind_of", lambda _: Kind(whole_first=True, reads_text=True))
    monkeypatch.setattr(pictures, "load_recorded", lambda *_: Tower())
    first_stage = "pictured" if (out / "models/pictured").exists() else "gsimt"
    changes = f"systems.{first_stage}.init={out / 'models/translator'}", "systems.gsimt.training.epochs=2"
    folder = train(load_experiment("configs/demo.yaml", [*overrides, *changes], ["gsimt"]), tmp_path, "gsimt", "cpu")
    assert sorted(embedded) == sorted(first)
    lines, references = ((shapes / f"test.{side}").read_text().splitlines()[:30] for side in ("en", "de"))
    results = Translator.load(folder).translate(lines, None, [shapes / f"images/test-{n}.png" for n in range(30)], True)
    assert np.mean([a.text.split()[1] == b.split()[1] for a, b in zip(results, references, strict=True)]) > 0.8


def test_the_prior_needs_a_translator_and_a_lattice_stage(go, shape_features):
    features = f"features.file={shape_features}"
    with pytest.raises(UserError, match="set it on a system with init"):
        go(features, "model.fusion=prior")
    with pytest.raises(UserError, match="objective: lattice"):
        go(features, "systems.child={init: only, model: {fusion: prior}}")
    with pytest.raises(UserError, match="objective: anticipation"):
        go(features, "systems.child={init: only, model: {fusion: adapter}, training: {objective: lattice}}")
    with pytest.raises(UserError, match="needs pictures"):
        go("systems.child={init: only, training: {objective: anticipation}}")


def test_imitated_pictures_have_the_mean_and_the_spread_of_real_ones():
    """Each picture is its caption's vector, turned, plus noise of its own."""
    random = np.random.default_rng(0)
    captions, turn = random.normal(size=(4000, 8)), np.linalg.qr(random.normal(size=(8, 8)))[0]
    real = captions @ turn + random.normal(size=(4000, 8)) + 1
    real /= np.linalg.norm(real, axis=1, keepdims=True)
    imitator = Imitator(captions, np.arange(2000), real[:2000])
    first, second = (imitator(np.arange(2000, 4000), random)[:, 0] for _ in range(2))
    assert first.mean(0) == pytest.approx(real.mean(0), abs=0.03) and first.std(0) == pytest.approx(
        real.std(0), rel=0.15
    )
    assert np.corrcoef(first.ravel(), real[2000:].ravel())[0, 1] > 0.3 and not np.allclose(first, second)


def test_the_action_head_learns_from_pictures_that_the_adapter_never_saw(out, overrides):
    systems = Systems(load_experiment("configs/demo.yaml", overrides), out, ALONE, torch.device("cpu"))
    if "pictured" not in systems.experiment.systems:
        pytest.skip("the prior has one stage")
    parents = {name: out / "models" / name for name in ("translator", "pictured")}
    adapter, head = (systems.trainer(name, parents).dataset for name in ("pictured", "gsimt"))
    rows = [set(each.pictures.rows[each.pairs].tolist()) for each in (adapter, head)]
    assert rows[0].isdisjoint(rows[1]) and -1 in rows[1] and (len(rows[0]), len(rows[1])) == (1125, 376)
