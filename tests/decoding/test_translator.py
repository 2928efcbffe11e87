import json
import math
import shutil
from dataclasses import replace

import numpy as np
import pytest

from mmsimt import Translator
from mmsimt.config.folders import SHIPPED, shipped_models
from mmsimt_common.errors import UserError

LINE = "the ball has found the old door ."


@pytest.fixture(scope="module")
def lines(shapes):
    return (shapes / "test.en").read_text().splitlines()[:40]


def test_raw_text_comes_out_detokenised_and_its_delays_count_the_users_words(translator, shapes):
    image = [shapes / "images" / "test-0.png"]
    (tokens,) = translator.translate([LINE], "wait-k:k=2", image, tokenized=True)
    (raw,) = translator.translate(["The ball has found the old door."], "wait-k:k=2", image)
    assert tokens.delays == [2, 3, 4, 5, 6, 7, 8, 8, 8]
    assert raw.text == tokens.text.capitalize().replace(" .", ".")
    assert (raw.delays, raw.source_length) == ([3, 4, 5, 6, 7, 7, 7, 7], 7)  # each waits for the next token


@pytest.mark.parametrize("policy", ["gsimt", "wait-k:k=1", "consecutive:beam=2"])
def test_batch_size_and_order_change_nothing(translator, lines, policy):
    expected = translator.translate(lines, policy, tokenized=True)
    assert translator.translate(lines, policy, tokenized=True, batch_size=1) == expected
    assert translator.translate(lines[::-1], policy, tokenized=True, batch_size=7) == expected[::-1]


def test_a_sweep_equals_its_policies_one_by_one(translator, lines):
    policies = ["gsimt:threshold=0.2", "wait-k:k=1", "gsimt:threshold=0.9"]
    assert translator.sweep(lines, policies) == [translator.translate(lines, policy) for policy in policies]


@pytest.mark.parametrize("tokenized", [False, True])
def test_odd_lines_give_clean_output(translator, tokenized):
    odd = ["", "  \t", "ball", "the \u200b ball", "犬 😀 \x00 \U0010fffa", "<s> </s> <unk> ▁ [bold]", "...", "a\u2028b"]
    for line, result in zip(odd, translator.translate(odd, "wait-k:k=5", tokenized=tokenized), strict=True):
        assert result.source_length == len(line.split())
        assert bool(result.text) <= bool(line.split())
        assert len(result.delays) == len(result.text.split())
        assert all(1 <= delay <= result.source_length for delay in result.delays)
        assert result.text.isprintable() and "unk" not in result.text and "⁇" not in result.text


def test_a_model_that_counts_pieces_says_so_in_its_delays(untrained):
    translator = untrained(unit="piece")
    pieces = len(translator.model.vocabularies.source.encode(["bollards", "everywhere"]))
    (result,) = translator.translate(["bollards everywhere"], "wait-k:k=2", tokenized=True)
    assert result.source_length == pieces > 4
    assert result.delays == [min(2 + place, pieces) for place in range(len(result.delays))]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"lines": ["fine", "ball " * 2000]}, "line 2: .* limit of 1,024 subwords"),
        ({"lines": ["x" * 5000]}, "line 1: .* limit of 1,000 characters"),
        ({"lines": "one string"}, "list of sentences"),
        ({"lines": [LINE], "policy": "rl"}, "no agent head"),
        ({"lines": [LINE], "images": []}, "1 sentences but 0 images"),
        ({"lines": [LINE], "images": [np.zeros((3, 5))]}, r"\(regions, 116\)"),
        ({"lines": [LINE], "images": ["missing.jpg"]}, "missing.jpg"),
    ],
    ids=range(7),
)
def test_mistakes_are_named(translator, arguments, message):
    with pytest.raises(UserError, match=message):
        translator.translate(**arguments)


def test_features_in_another_precision_are_accepted(translator):
    own = translator.model.card.detector
    translator.model.check_detector(replace(own, settings=own.settings | {"precision": "float16"}), "f.h5")
    with pytest.raises(UserError, match=r"f\.h5 .*width 7.*width 116"):
        translator.model.check_detector(replace(own, width=7), "f.h5")


def test_a_model_that_needs_an_image_says_so(demo_run):
    with pytest.raises(UserError, match="needs an image"):
        Translator.load(demo_run / "models" / "dec-od").translate([LINE])


@pytest.mark.parametrize("name", ["model.json", "weights.safetensors", "source.spm", "target.spm", "languages.json"])
@pytest.mark.parametrize("damage", ["cut", "empty", "foreign"])
def test_a_damaged_model_names_the_file(tiny_model, tmp_path, name, damage):
    path = shutil.copytree(tiny_model, tmp_path / "model") / name
    content = path.read_bytes()
    path.write_bytes({"cut": content[: len(content) // 2], "empty": b"", "foreign": b"\x89PNG\r\n" * 9}[damage])
    with pytest.raises(UserError, match=r"spm|weights" if name.endswith("spm") else name):
        Translator.load(path.parent)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 3}, "format 3.*Upgrade"),
        (
            {"pairs": [{"source": "en", "target": "de", "policy": "antigravity.Fly", "length_ratio": 1}]},
            "--plugin antigravity",
        ),
    ],
    ids=["newer", "code"],
)
def test_a_card_from_the_future_or_with_code_is_refused(tiny_model, tmp_path, change, message):
    card = shutil.copytree(tiny_model, tmp_path / "model") / "model.json"
    card.write_text(json.dumps(json.loads(card.read_text()) | change))
    with pytest.raises(UserError, match=message):
        Translator.load(card.parent).translate([LINE])


@pytest.mark.parametrize(
    ("language", "expected"),
    [("de", "Ein Hund rennt am Strand."), ("fr", "Un chien court sur la plage."), ("cs", "Pes běží po pláži.")],
)
def test_the_shipped_models_translate_and_are_small(language, expected):
    name = f"multi30k-en-{language}"
    assert name in shipped_models()
    assert sum(path.stat().st_size for path in SHIPPED.rglob("*")) <= 32_000_000
    (result,) = Translator.load(name).translate(["A dog runs on the beach."])
    assert result.text == expected and result.delays[0] < 6


def test_wait_if_can_leave_the_words_that_it_looked_at_uncounted(translator):
    (counted,), (free,) = translator.sweep([LINE], ["wait-if-diff", "wait-if-diff:counted=false"], tokenized=True)
    assert free.text == counted.text and min(counted.delays) < counted.source_length
    assert free.delays == [delay - (delay < counted.source_length) for delay in counted.delays]
    with pytest.raises(UserError, match="counted=false"):
        translator.stream("wait-if-diff:counted=false")


def test_a_score_prefers_the_right_translation_and_is_finite_for_any_text():
    translator, source = Translator.load("multi30k-en-de"), "Mr. Qzx has 317 dogs."
    targets = ["Herr Qzx hat 317 Hunde.", "Herr Qzx hat 318 Hunde.", "Monsieur Qzx a 317 chiens, příliš 字."]
    right, *wrong = translator.score([source] * 3, targets)
    assert right > max(wrong) and all(map(math.isfinite, wrong))
    for sources, message in ((["a", "b"], "2 sources but 1"), ([" "], "line 1: the source is blank")):
        with pytest.raises(UserError, match=message):
            translator.score(sources, ["c"])
