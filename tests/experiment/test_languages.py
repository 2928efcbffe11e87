"""One model for several pairs, and scripts without spaces."""

import itertools
import json
from collections import Counter

import numpy as np
import pytest
import sacrebleu
import torch

from mmsimt import Translator
from mmsimt.config.loading import load_experiment
from mmsimt.data.words import lacks_spaces
from mmsimt.decoding.live import Fragment, split_arrivals
from mmsimt.evaluation.results import load_points
from mmsimt.evaluation.testset import TestSet
from mmsimt.evaluation.unsegmented import score_unsegmented
from mmsimt.experiment.run import run
from mmsimt.experiment.systems import Systems
from mmsimt_common.errors import UserError
from mmsimt_common.processes import ALONE

WORDS = {
    "en": (
        ["The dog", "The cat", "The old teacher", "My friend"],
        ["sleeps", "waits", "sings"],
        ["here.", "at home.", "in the park."],
    ),
    "de": (
        ["Der Hund", "Die Katze", "Der alte Lehrer", "Mein Freund"],
        ["schläft", "wartet", "singt"],
        ["hier.", "daheim.", "im Park."],
    ),
    "zh": (
        ["那只狗", "那只猫", "那位老教师", "我的朋友"],
        ["睡觉", "等待", "唱歌"],
        ["在这里。", "在家里。", "在 A 公园里。"],
    ),
    "th": (
        ["สุนัขตัวนั้น", "แมวตัวนั้น", "ครูแก่คนนั้น", "เพื่อนของฉัน"],
        ["นอนหลับ", "รอคอย", "ร้องเพลง"],
        ["ที่นี่", "ที่บ้าน", "ในสวนสาธารณะ"],
    ),
}
TEXT = {
    code: [(" " * (code in ("en", "de"))).join(each) for each in itertools.product(*parts)]
    for code, parts in WORDS.items()
}
PAIRS = ["en-de", "en-zh", "zh-en", "en-th"]


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    root = tmp_path_factory.mktemp("languages")
    for code, lines in TEXT.items():
        (root / f"train.{code}").write_text("\n".join(lines * 6))
        (root / f"valid.{code}").write_text("\n".join(lines))
    (root / "config.yaml").write_text(
        f"""
        data:
          root: "{{config}}"
          pairs: {PAIRS}
          vocabulary: 400
          train: {{source: "train.{{source}}", target: "train.{{target}}"}}
          valid: {{source: "valid.{{source}}", target: "valid.{{target}}"}}
        model: {{width: 48, feed_forward: 64, encoder_layers: 1, target_layers: 1, joiner_layers: 1, dropout: 0}}
        training: {{epochs: 12, batch_tokens: 400, learning_rate: 1.5e-2, warmup: 10, validate_every: 12}}
        systems:
          gsimt:
            init: translator
            policy: {{en-de: "gsimt:threshold=0.9", zh-en: "wait-k:k=9"}}
            training: {{objective: lattice, lattice: {{score: agreement, lag_cost: 0.1}}, epochs: 2, pairs: 200}}
          translator:
            curves: {{Wait-k: "wait-k:k=1/4", Whole: consecutive}}
        """
    )
    return root / "config.yaml"


@pytest.fixture(scope="module")
def out(config):
    run(load_experiment(config), config.parent / "run", "cpu")
    return config.parent / "run"


@pytest.mark.parametrize("pair", PAIRS)
def test_each_pair_is_translated_into_its_own_language(out, pair):
    source, target = pair.split("-")
    translator = Translator.load(out, pair=pair)
    assert [each.text for each in translator.translate(TEXT[source], "consecutive")] == TEXT[target]
    assert [each.text for each in translator.translate(TEXT[source][:3], "consecutive:beam=3")] == TEXT[target][:3]
    assert f"{pair}, valid" in (out / "report/report.md").read_text()


def test_each_pair_has_its_own_policy_and_one_must_be_chosen(out, command, config):
    policies = [Translator.load(out, pair=pair).model.direction.policy for pair in PAIRS]
    assert policies == ["gsimt:threshold=0.9", "gsimt", "wait-k:k=9", "gsimt"]
    arguments = "translate", out, "--input", config.parent / "valid.en", "--policy", "consecutive"
    assert command(*arguments, "--pair", "en-zh").stdout.splitlines() == TEXT["zh"]
    assert (
        "--pair" in command(*arguments).stderr and "Its pairs: en-de" in command(*arguments, "--pair", "de-en").stderr
    )
    assert {"BLEU en-de", "BLEU en-th"} < json.loads(
        (out / "models/gsimt/metrics.jsonl").read_text().splitlines()[-1]
    ).keys()


def test_a_shipped_name_may_hold_the_pair():
    line = ["A dog runs."]
    assert Translator.load("multi30k-en-fr").translate(line) == Translator.load("multi30k", pair="en-fr").translate(
        line
    )
    with pytest.raises(UserError, match="en-fr, not en-de"):
        Translator.load("multi30k-en-fr", pair="en-de")


@pytest.mark.parametrize(("temperature", "shares"), [(1, [216, 24]), (2, [180, 60]), (100, [121, 119])])
def test_the_temperature_evens_out_the_pairs(config, tmp_path, temperature, shares):
    systems = Systems(
        load_experiment(config, ["data.pairs=[en-de, en-zh]"], ["translator"]), tmp_path, ALONE, torch.device("cpu")
    )
    dataset = systems.trainer("translator", {}).dataset
    dataset.pairs, dataset.temperature = np.arange(240), temperature  # all of the first pair, and a ninth of the second
    drawn = Counter()
    for pairs in dataset.plan(300, None, np.random.default_rng(0)):
        assert len(set(pairs >= 216)) == 1
        drawn[dataset.batch(pairs).output.pair] += len(pairs)
    assert list(drawn.values()) == shares


def test_characters_are_read_and_timed_and_scored(out):
    results = {(each.point.pair, each.point.policy): each for each in load_points(out)}
    assert results["zh-en", "wait-k:k=4"].scores["unit"] == "character"
    assert [results["zh-en", f"wait-k:k={k}"].instances()[0].delays[0] for k in (1, 4)] == [1, 4]
    for pair, tokenizer in (("en-zh", "zh"), ("en-th", "char")):
        instances = (result := results[pair, "wait-k:k=1"]).instances()
        expected = sacrebleu.corpus_bleu([each.prediction for each in instances], [TEXT[pair[3:]]], tokenize=tokenizer)
        assert result.scores["BLEU"] == expected.score
        assert all(len(each.delays) == len(each.prediction.replace(" ", "")) for each in instances)
    assert json.loads((out / "models/translator/record.json").read_text())["dropped"] == {}


@pytest.mark.parametrize("pair", ["zh-en", "en-zh"])
def test_a_stream_of_characters_gives_what_a_file_gives(out, pair):
    translator, line = Translator.load(out, pair=pair), " ".join(TEXT[pair[:2]][1:3])
    (result,), stream = translator.translate([line], "wait-k:k=4"), translator.stream("wait-k:k=4")
    units = list(line) if pair == "zh-en" else line.split()
    words = [word for place, unit in enumerate(units, 1) for word in stream.push(unit, final=place == len(units))]
    assert (stream.separator.join(words), stream.delays) == (result.text, result.delays)


def test_a_pipe_passes_on_each_whole_character():
    blocks = ["那只".encode()[:4], "那只".encode()[4:], b"\n"]
    assert list(split_arrivals(blocks, characters=True)) == [
        Fragment("那", False),
        Fragment("只", False),
        Fragment("", True),
    ]


def test_text_that_was_cut_into_words_keeps_them():
    assert [lacks_spaces(TEXT[code]) for code in TEXT] == [False, False, True, True]
    assert not lacks_spaces(["那 只 狗 在 公园 里 睡觉 。"]) and not lacks_spaces(["สุนัข ตัว นั้น นอนหลับ ที่ บ้าน"])


def test_unsegmented_scores_need_a_target_with_spaces(out):
    with pytest.raises(UserError, match="target language with spaces"):
        score_unsegmented(TestSet(TEXT["en"], TEXT["zh"]), Translator.load(out, pair="en-zh"), None, {})
