"""What one read takes and one delay counts: a word, or a character where the script has no spaces."""

import re
from collections.abc import Iterable

KANA = "\u3040-\u30ff"
HAN = "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"
SOUTH_EAST_ASIAN = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Burmese and Khmer
UNSPACED_LANGUAGES = {"zh", "zho", "cmn", "yue", "ja", "jpn", "th", "tha", "lo", "lao", "km", "khm", "my", "mya"}
LONGEST_WORD = 3.5  # characters, on average, in Chinese or Japanese that was cut into words; Thai's are twice as long
CHARACTERS_PER_WORD = 3  # in comparing the lengths of two sentences
SPACE = "\U0010fff7"  # keeps a target's space with the character after it

_UNSPACED = re.compile(f"[{KANA}{HAN}{SOUTH_EAST_ASIAN}]+")
_ALPHABETIC = re.compile(f"[{SOUTH_EAST_ASIAN}]")


def is_unspaced(language: str) -> bool:
    """By its code, such as ja, zh-CN or tha_Thai."""
    return re.split("[-_]", language)[0] in UNSPACED_LANGUAGES


def lacks_spaces(lines: Iterable[str]) -> bool:
    """Whether this text is in a script without spaces, and has not been cut into words."""
    words = " ".join(lines).split()
    unspaced = [word for word in words if _UNSPACED.search(word)]
    characters = "".join(unspaced)
    length = len(characters) - len(_ALPHABETIC.findall(characters)) / 2
    return 2 * len(characters) > sum(map(len, words)) and length > LONGEST_WORD * len(unspaced)


def source_words(text: str, characters: bool) -> list[str]:
    return list("".join(text.split())) if characters else text.split()


def target_words(text: str, characters: bool) -> list[str]:
    return re.findall(f"{SPACE}?.", SPACE.join(text.split())) if characters else text.split()


def join_target(words: Iterable[str], characters: bool) -> str:
    return "".join(words).replace(SPACE, " ").strip() if characters else " ".join(words)
