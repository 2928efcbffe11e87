import pytest
import sacremoses

from mmsimt.data.casing import Casing, learn_casing
from mmsimt.data.moses import Detokenizer, tokenize_word


def detokenize(language, text, casing=None):
    detokenizer = Detokenizer(language, casing or Casing())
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
    detokenizer = Detokenizer("de", Casing(usual={"strand": "Strand"}))
    assert [detokenizer.add(token) for token in ("am", "strand", ".")] == [[], ["Am"], []]
    assert detokenizer.flush() == ["Strand."]


def test_case_comes_from_the_middle_of_sentences():
    casing = learn_casing(["Ein Hund sieht ein T-Shirt.", "Ein Mann sieht den Hund, den HUND."], "de")
    assert casing.usual == {"hund": "Hund", "mann": "Mann", "t-shirt": "T-Shirt"}


def test_an_unseen_german_compound_takes_the_case_of_its_last_part():
    casing = learn_casing(["Ein Hund und sein Ende, das fahrende Rad."], "de")
    text = "ein lawinenhund polizei-hund fahrende radfahrende bellt"
    assert detokenize("de", text, casing) == ["Ein", "Lawinenhund", "Polizei-Hund", "fahrende", "radfahrende", "bellt"]
    assert detokenize("fr", "un lawinenhund", casing) == ["Un", "lawinenhund"]


def test_a_word_with_two_forms_takes_its_case_from_its_neighbours():
    boys = [f"{article} Junge {verb} hier." for article in ("Ein", "Der") for verb in ("spielt", "rennt", "singt")]
    young = [f"{count} junge {noun} warten." for count in ("Zwei", "Drei") for noun in ("Frauen", "Hunde")]
    casing = learn_casing([*boys, *young, "Da stehen Männer."] * 3, "de")
    assert detokenize("de", "vier junge männer", casing) == ["Vier", "junge", "Männer"]
    assert detokenize("de", "ein junge lacht", casing) == ["Ein", "Junge", "lacht"]


def test_turkish_keeps_its_two_letters_i():
    casing = learn_casing(["Bir adam İstanbul içinde, Irak dışında."], "tr")
    assert detokenize("tr", "iki adam istanbul içinde ırak", casing) == ["İki", "adam", "İstanbul", "içinde", "Irak"]
    assert tokenize_word("İki", "tr") == ("iki",)


def test_an_abbreviation_keeps_its_stop_as_in_multi30k():
    assert tokenize_word("St.", "en", abbreviation=True) == ("st.",)
    assert tokenize_word("runs.", "en") == ("runs", ".")
