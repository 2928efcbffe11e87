import itertools
import re

import pytest

from mmsimt.config.loading import read_yaml
from mmsimt.config.schema import DataConfig
from mmsimt.data.corpus import Files
from mmsimt.data.lexicon import Lexicon
from mmsimt.data.rewrites import Rules, rewrite, rules_file, write_rewrites
from mmsimt.data.tokenizer import STAND_INS
from mmsimt_common.errors import UserError

SUBJECTS = {"man": ("mann", "homme", "muž"), "boy": ("junge", "garçon", "chlapec"), "dog": ("hund", "chien", "pes")}
VERBS = {"holding": ("hält", "tient", "drží"), "eating": ("isst", "avale", "jí"), "seeing": ("sieht", "voit", "vidí")}
THINGS = {"apple": ("apfel", "abricot", "jablko"), "cake": ("kuchen", "gâteau", "dort")}
FRAMES = {"de": "ein {} {} einen {} .", "fr": "un {} {} un {} .", "cs": "{} {} {} ."}


def corpus(language):
    side = list(FRAMES).index(language)
    return [
        (f"a {a} is {b} a {c} .", FRAMES[language].format(SUBJECTS[a][side], VERBS[b][side], THINGS[c][side]))
        for a, b, c in itertools.product(SUBJECTS, VERBS, THINGS)
    ]


def rewritten(pairs, language, tokenized=True):
    split = {"source": "a", "target": "b"}
    data = DataConfig(source="en", target=language, tokenized=tokenized, train=split, valid=split)
    rules = Rules.model_validate(read_yaml(rules_file("everyday"))).rules
    made = rewrite(pairs * 20, data, [rule.model_copy(update={"share": 1}) for rule in rules])
    return {(re.sub(r"n ?(&apos;|')t", " not", source), target) for source, target in made}


def test_the_lexicon_aligns_words_that_go_together():
    lexicon = Lexicon([(source.split(), target.split()) for source, target in corpus("de")])
    source, target = ["a", "dog", "is", "eating", "a", "cake", "."], ["ein", "hund", "isst", "einen", "kuchen", "."]
    assert [lexicon.align(source, target, word) for word in ("dog", "eating", "cake", "a")] == [1, 2, 4, None]


@pytest.mark.parametrize(
    ("language", "negated"),
    [
        ("de", "ein mann isst keinen apfel ."),
        ("fr", "un homme n&apos; avale pas d&apos; abricot ."),
        ("cs", "muž nejí jablko ."),
    ],
)
def test_a_sentence_is_negated_on_both_sides(language, negated):
    made = rewritten(corpus(language), language)
    assert {target for source, target in made if source == "a man is not eating a apple ."} == {negated}


def test_ordinary_text_stays_ordinary():
    raw = [tuple(side.capitalize().replace(" .", ".") for side in pair) for pair in corpus("fr")]
    made = rewritten(raw, "fr", tokenized=False)
    assert ("A man is not eating a apple.", "Un homme n'avale pas d'abricot.") in made
    assert ("Nobody is eating a cake.", "Personne n'avale un gâteau.") in made


def test_both_sides_get_the_same_stand_ins():
    made = [
        [[word for word in side.split() if word in STAND_INS] for side in pair]
        for pair in rewritten(corpus("de"), "de")
    ]
    assert all(source == target and len(set(source)) == len(source) for source, target in made)
    assert {len(source) for source, _ in made} >= {0, 1, 2, 3}


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("source: '('", "rules.0.source"),
        ("source: 'a', becomes: '\\3', share: 1, targets: {any: {'⟨⟩': ''}}", "does not fit"),
    ],
)
def test_a_mistake_in_a_users_rules_is_named(tmp_path, rule, message):
    (rules := tmp_path / "rules.yaml").write_text(f"rules: [{{{rule}}}]")
    (text := tmp_path / "text").write_text("a b\n")
    split = {"source": "a", "target": "b"}
    data = DataConfig(source="en", target="de", train=split, valid=split)
    with pytest.raises(UserError, match=message):
        write_rewrites([Files(text, text)], data, rules, True, Files(tmp_path / "x", tmp_path / "y"))
