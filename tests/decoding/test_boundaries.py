import pytest

from mmsimt.decoding.boundaries import Boundaries
from mmsimt.decoding.sentence import cut_sentences


def cut(text, language="en", characters=False):
    words = list(text) if characters else text.split()
    sentences = cut_sentences(words, True, Boundaries(language, characters))
    return [("" if characters else " ").join(word.text for word in each) for each in sentences if each]


@pytest.mark.parametrize(
    "marked",
    [
        "A dog runs. | A cat sleeps.",
        "a dog runs. | a cat sleeps",
        "a dog runs . | a cat sleeps .",
        "Is it a dog? | Yes! | It runs.",
        "A man talks to Prof. Stone and Mr. Young.",
        "A boy in a No. 7 shirt climbs Mt. Everest on St. Patrick's Day.",
        "A sign with the letter A. | Two dogs play.",
        "J. Brown joins the U.S. Army.",
        "He lives in the U.S. | The dog does not.",
        "She wears the number 3. | Dogs bark.",
        "It costs 3.50 or more.",
        'A sign says "Stop." | A car waits.',
        'A sign that says "Stop!" is red.',
        "a sign says &quot; no parking . &quot;",
        "Well... maybe not.",
    ],
)
def test_english_sentence_ends(marked):
    assert cut(marked.replace(" | ", " ")) == marked.split(" | ")


def test_other_languages_have_their_own_abbreviations_and_ordinals():
    assert cut("Am 3. Mai kommt z.B. Peter. Er bleibt.", "de") == ["Am 3. Mai kommt z.B. Peter.", "Er bleibt."]
    assert cut("他说「走吧。」然后花了3.5元。好！", "zh", True) == ["他说「走吧。」然后花了3.5元。", "好！"]


def test_only_a_word_in_doubt_waits_for_the_next():
    sentences = cut_sentences(["Mr.", "Li", "left", "the", "U.S.", "The", "end.", "Then"], False, Boundaries("en"))
    assert [[word.arrival for word in each] for each in sentences] == [[1, 2, 3, 4, 6], [6, 7], [8]]
