import json
import shutil

import filelock
import pytest

from mmsimt import Translator
from mmsimt.config.folders import find_model
from mmsimt.config.loading import load_experiment
from mmsimt.decoding.sentence import Translation
from mmsimt.evaluation.results import load_points
from mmsimt.experiment.run import run
from mmsimt.experiment.synthetic import closest
from mmsimt_common.errors import UserError


def record(out, name="only"):
    return json.loads((out / "models" / name / "record.json").read_text())


def stamps(out):
    return {path: path.stat().st_mtime_ns for folder in ("models", "results") for path in (out / folder).rglob("*.*")}


def test_finished_work_is_skipped_and_systems_curves_and_seeds_can_be_added(go):
    before = stamps(out := go())
    go("systems.more={}", "systems.only.curves={only: [wait-k:k=3/4]}", "repeats=2")
    assert before.items() <= stamps(out).items()
    points = {(each.point.system, each.point.policy, each.point.seed) for each in load_points(out)}
    assert points == {
        (*each, seed)
        for each in [("only", "wait-k:k=3"), ("only", "wait-k:k=4"), ("more", "wait-k:k=3")]
        for seed in (1, 2)
    }
    assert "±" in (out / "report/report.md").read_text()


def test_chosen_systems_run_alone_and_the_folder_keeps_its_first(go, tiny_config):
    overrides = "systems.more={init: only}", "systems.last={}", "report.baseline=last"
    chosen = load_experiment(tiny_config, overrides, only=["more"])
    assert list(chosen.systems) == ["only", "more"] and chosen.report.baseline is None
    run(load_experiment(tiny_config, overrides, only=["last"]), out := go(), "cpu")
    assert {path.name for path in (out / "models").iterdir()} == {"only", "last"}
    assert find_model(out)[0].name == "only"


def test_a_changed_config_or_corpus_or_a_second_run_is_refused(go, shapes, tmp_path):
    root = f"data.root={shutil.copytree(shapes, tmp_path / 'data', ignore=shutil.ignore_patterns('images'))}"
    before = stamps(out := go(root))
    with pytest.raises(UserError, match=r"systems\.only\.model\.width was 16 and is now 32"):
        go(root, "model.width=32")
    with filelock.FileLock(out / ".lock"), pytest.raises(UserError, match="Another run"):
        go(root)
    (tmp_path / "data/train.de").write_text("anders\n" * 1500)
    with pytest.raises(UserError, match=r"train\.de has changed"):
        go(root)
    assert stamps(out) == before


def test_a_model_that_is_trained_again_is_scored_again(go):
    before, _ = load_points(out := go("systems.only.curves={only: [wait-k:k=3/4]}"))
    shutil.rmtree(out / "models")
    (after,) = load_points(go("training.epochs=6", "training.learning_rate=0.02"))
    assert after.point == before.point and after.scores["BLEU"] > before.scores["BLEU"]


def test_the_report_shows_what_the_config_lists_and_the_other_results_are_kept(go):
    go("systems.only.curves={Kept: wait-k:k=3/4, Dropped: consecutive}")
    out = go("systems.only.curves={Kept: wait-k:k=3}")
    assert [line.split(",")[:2] for line in (out / "report/points.csv").read_text().splitlines()[1:]] == [
        ["Kept", "wait-k:k=3"]
    ]
    assert len(load_points(out)) == 3


def test_a_changed_test_set_is_never_reported_with_the_old_scores(go, shapes, tmp_path):
    root = shutil.copytree(shapes, tmp_path / "data", ignore=shutil.ignore_patterns("images"))
    overrides = f"data.root={root}", "data.test={source: test.en, target: test.de}"
    go(*overrides)
    for language in ("en", "de"):
        (root / f"test.{language}").write_text("die kugel\n")
    (result,) = [each for each in load_points(go(*overrides)) if each.point.split == "test"]
    assert result.scores["sentences"] == 1


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("data.valid.source=typo.en", r"no file .*typo\.en"),
        ("data.test={source: test.en, target: valid.de}", r"test\.en has 200, .*valid\.de has 100"),
        ("systems.only.curves={A: wait-k:j=1}", "Unknown key 'j'"),
        ("systems.only.curves={A: gsimt}", "no action head"),
        ("systems.only.policy=gsimt", "no action head"),
        ("systems.only.init=nowhere", "Unknown model 'nowhere'"),
        ("systems.only.training.teacher=only", "depends on itself"),
        ("report.baseline=typo", "no curve 'typo'"),
    ],
)
def test_a_mistake_is_found_before_training_and_can_be_put_right(go, tmp_path, override, message):
    with pytest.raises(UserError, match=message):
        go(override)
    assert not list((tmp_path / "run").rglob("metrics.jsonl"))
    assert record(go())["pairs"] == 200


def test_sentences_without_a_photograph(go, shapes, tmp_path):
    (tmp_path / "some").mkdir()
    for path in (shapes / "images").glob("*7.png"):
        shutil.copy(path, tmp_path / "some")
    overrides = "model.fusion=attention", f"features={{images: {tmp_path / 'some'}, detector: tiny}}"
    out = go(*overrides, "data.only_with_images=true")
    assert record(out)["pairs"] == 150 and load_points(out)[0].scores["sentences"] == 10
    features = next((out / "features").glob("*.h5")).rename(tmp_path / "some.h5")
    shutil.rmtree(out)
    with pytest.raises(UserError, match=r"lacks 90 .* 'valid-0\.png'.*only_with_images"):
        go(overrides[0], f"features.file={features}")


def test_distillation_and_back_translation_add_the_models_own_pairs(go, tiny_model, shapes):
    reverse = "{source: test.de, target: test.en}"
    out = go(
        "data.tokenized=true",
        "data.train={source: test.en, target: test.de, images: test.images}",
        f"systems.reverse={{data: {{source: de, target: en, train: {reverse}}}, curves: {{}}}}",
        f"systems.only.training={{pairs: null, teacher: {tiny_model}}}",
        "systems.only.training.back_translation={model: reverse, text: valid.de}",
    )
    sources = (shapes / "test.en").read_text().splitlines()
    taught = Translator.load(tiny_model).translate(sources, "consecutive:beam=4", tokenized=True)
    assert next(out.glob("models/only/distilled-*.txt")).read_text().splitlines() == [result.text for result in taught]
    assert record(out)["pairs"] + sum(record(out)["dropped"].values()) == 200 + 200 + 100


@pytest.mark.parametrize(
    ("beam", "reference", "chosen"),
    [
        (["ein hund rennt .", "der hund läuft schnell"], "der hund läuft .", "der hund läuft schnell"),
        (["der hund läuft", "eine katze sitzt da ."], "der hund läuft .", "der hund läuft ."),
        (["der hund da hinten", "der hund da"], "der hund .", "der hund da"),
        (["ein hund"], "", ""),
    ],
)
def test_the_closest_translation_is_never_shorter_than_the_reference(beam, reference, chosen):
    assert closest(Translation(beam[0], [], 0, tuple(beam[1:])), reference) == chosen


def test_the_closest_translations_replace_the_references(go, tiny_model, shapes):
    training = f"systems.only.training={{pairs: null, teacher: {tiny_model}, distillation: closest}}"
    out = go("data.tokenized=true", "data.train={source: test.en, target: test.de, images: test.images}", training)
    sources, references = ((shapes / f"test.{side}").read_text().splitlines() for side in ("en", "de"))
    beams = Translator.load(tiny_model).translate(sources, "consecutive:beam=8", tokenized=True)
    chosen = next(out.glob("models/only/distilled-*.txt")).read_text().splitlines()
    assert record(out)["pairs"] == 200 and {len(each.runners_up) for each in beams} == {7}
    assert chosen == list(map(closest, beams, references)) != [each.text for each in beams]


def test_the_best_translations_replace_the_references(go, tiny_model, shapes):
    training = f"systems.only.training={{pairs: null, teacher: {tiny_model}, distillation: best}}"
    out = go("data.tokenized=true", "data.train={source: test.en, target: test.de, images: test.images}", training)
    sources = (shapes / "test.en").read_text().splitlines()
    beams = Translator.load(tiny_model).translate(sources, "consecutive:beam=4", tokenized=True)
    chosen = next(out.glob("models/only/distilled-*.txt")).read_text().splitlines()
    assert record(out)["pairs"] == 200 and chosen == [each.text for each in beams]


def test_what_a_teacher_wrote_before_a_failed_start_is_not_used_under_another_config(go, tiny_model, shapes, tmp_path):
    (source := tmp_path / "source").write_text((shapes / "valid.en").read_text() + "\n\n")
    overrides = "data.tokenized=true", f"data.train={{source: {source}, target: valid.de, images: valid.images}}"
    overrides += (f"systems.only.training.teacher={tiny_model}",)
    with pytest.raises(UserError, match="no action head"):
        go(*overrides, "systems.only.policy=gsimt")
    out = go(*overrides, "systems.only.training.distillation=closest")
    assert len({path.read_text() for path in out.glob("models/only/distilled-*.txt")}) == 2


def test_fine_tuning_starts_from_the_models_weights(go, tiny_model, translator):
    shape = translator.model.card.model.model_dump_json(exclude={"fusion"})
    with pytest.raises(UserError, match=r"model\.width was 64 and is now 16"):
        go(f"systems.only.init={tiny_model}")
    out = go(f"systems.only.init={tiny_model}", f"model={shape}", "training.learning_rate=1e-5")
    assert load_points(out)[0].scores["BLEU"] > 70
    heads = (each.model.network.heads["action"] for each in (Translator.load(out), translator))
    assert next(heads).state.weight.equal(next(heads).state.weight)


def test_another_architecture_starts_from_the_weights_that_have_a_place_in_it(go, tmp_path):
    head = "systems.head={init: first, training: {objective: lattice}, curves: {}}"
    stages = "systems.first={curves: {}}", head, "systems.only.init=head"
    with pytest.raises(UserError, match="cannot stay frozen"):
        go(*stages, "systems.only={model: {architecture: itst}, training: {objective: segmenter}}")
    with pytest.raises(UserError, match="no place for its"):
        go(*stages, "systems.only.model.architecture=gru")
    out = go(*stages, "systems.only={model: {architecture: itst}, training: {learning_rate: 1e-9}}")
    first, only = (Translator.load(out / "models" / name).model for name in ("first", "only"))
    for name, weight in first.network.state_dict().items():
        assert only.network.state_dict()[name].allclose(weight, atol=1e-6)
    assert not only.card.heads and only.direction.policy == "wait-k:k=3"


def test_mix_averages_the_translators_of_related_stages(go, tiny_model):
    stages = "systems={a: {curves: {}}, b: {init: a, curves: {}}, c: {init: b, curves: {}}}"
    mixed = "systems.only={init: c, mix: {a: 0.5, b: 0.2}, training: {objective: segmenter}}"
    out = go(stages, mixed)
    a, b, c, only = (Translator.load(out / "models" / name).model.network.state_dict() for name in (*"abc", "only"))
    assert not a["norm.weight"].equal(c["norm.weight"])
    for name in a:
        assert only[name].allclose(0.5 * a[name] + 0.2 * b[name] + 0.3 * c[name], atol=1e-6)
    with pytest.raises(UserError, match="stages of one translator"):
        go(stages, mixed, f"systems.other={{init: c, mix: {{'{tiny_model}': 0.5}}}}")
    with pytest.raises(UserError, match="leave some of the weights"):
        go(stages, mixed, "systems.only.mix={a: 0.5, b: 0.5}")


@pytest.mark.parametrize("objective", ["rl", "meaningful-unit"])
def test_a_learned_baseline_trains_and_leaves_the_translator_alone(go, tiny_model, translator, objective):
    shape = translator.model.card.model.model_dump_json(exclude={"fusion"})
    training = f"{{objective: {objective}, epochs: 2, pairs: 100, batch_tokens: 100, optimizer: adamw}}"
    curves = f"{{A: '{objective}:threshold=0/0.5/1'}}"
    out = go(f"model={shape}", f"systems.only={{init: {tiny_model}, training: {training}, curves: {curves}}}")
    scores = {each.point.policy.partition("=")[2]: each.scores for each in load_points(out)}
    assert scores["0"]["AL_hyp"] <= scores["0.5"]["AL_hyp"] <= scores["1"]["AL_hyp"] == 8 > scores["0"]["AL_hyp"]
    trained = Translator.load(out).model.network
    assert trained.newest.weight.equal(translator.model.network.newest.weight)
