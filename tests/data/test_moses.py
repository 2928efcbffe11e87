import pytest
import sacremoses

from mmsimt.data.moses import Detokenizer, learn_casing, tokenize_word


def detokenize(language, text, casing=None):
    detokenizer = Detokenizer(language, casing or {})
    return [word for token in text.split() for word in detokenizer.add(token)] + detokenizer.flush()


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("en", "A man's dog (a \"big\" one), at 3.5 km/h; isn't it fast?"),
        ("de", 'Ein Schild: "Hund & Katze", sagt er (laut).'),
        ("fr", "L'homme qu'elle voit est près d'un arbre."),
    ],
)
def test_words_one_at_a_time_agree_with_moses_on_the_sentence(language, text):
    whole = sacremoses.MosesTokenizer(language).tokenize(text.lower())
    assert [token for word in text.split() for token in tokenize_word(word, language)] == whole
    assert " ".join(detokenize(language, " ".join(whole))) == text.capitalize()


def test_text_is_never_escaped_twice():
    assert tokenize_word("&apos;s", "en") == tokenize_word("'s", "en")
    assert tokenize_word("&amp;", "en") == ("&amp;",)


def test_a_word_is_held_until_nothing_can_attach():
    detokenizer = Detokenizer("de", {"strand": "Strand"})
    assert [detokenizer.add(token) for token in ("am", "strand", ".")] == [[], ["Am"], []]
    assert detokenizer.flush() == ["Strand."]


def test_case_comes_from_the_middle_of_sentences():
    casing = learn_casing(["Ein Hund sieht ein T-Shirt.", "Ein Mann sieht den Hund, den HUND."], "de")
    assert casing == {"hund": "Hund", "mann": "Mann", "t-shirt": "T-Shirt"}


def test_an_unseen_german_compound_takes_the_case_of_its_last_part():
    casing = learn_casing(["Ein Hund und sein Ende, das fahrende Rad."], "de")
    text = "ein lawinenhund polizei-hund fahrende radfahrende bellt"
    assert detokenize("de", text, casing) == ["Ein", "Lawinenhund", "Polizei-Hund", "fahrende", "radfahrende", "bellt"]
    assert detokenize("fr", "un lawinenhund", casing) == ["Un", "lawinenhund"]
