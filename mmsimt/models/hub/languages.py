"""The names that prompts and tokenisers have for languages."""

from collections.abc import Iterable

from mmsimt_common.errors import UserError

_TABLE = """
af afr Afrikaans, ar arb Arabic, bg bul Bulgarian, bn ben Bengali, ca cat Catalan, cs ces Czech, cy cym Welsh,
da dan Danish, de deu German, el ell Greek, en eng English, es spa Spanish, et est Estonian, eu eus Basque,
fa pes Persian, fi fin Finnish, fr fra French, ga gle Irish, gl glg Galician, gu guj Gujarati, he heb Hebrew,
hi hin Hindi, hr hrv Croatian, hu hun Hungarian, hy hye Armenian, id ind Indonesian, is isl Icelandic, it ita Italian,
ka kat Georgian, kk kaz Kazakh, ko kor Korean, lt lit Lithuanian, lv lvs Latvian, mk mkd Macedonian, mr mar Marathi,
ms zsm Malay, mt mlt Maltese, nb nob Norwegian, nl nld Dutch, no nob Norwegian, pl pol Polish, pt por Portuguese,
ro ron Romanian, ru rus Russian, sk slk Slovak, sl slv Slovenian, sq als Albanian, sr srp Serbian, sv swe Swedish,
sw swh Swahili, ta tam Tamil, te tel Telugu, tr tur Turkish, uk ukr Ukrainian, ur urd Urdu, vi vie Vietnamese
"""
_LANGUAGES = {short: (long, name) for short, long, name in map(str.split, _TABLE.split(","))}
LONG_CODES = {long for long, _ in _LANGUAGES.values()}


def english_name(language: str) -> str:
    if (short := _stem(language)) not in _LANGUAGES:
        raise UserError(f"a prompt has no name for the language {language}. It has: {', '.join(_LANGUAGES)}")
    return _LANGUAGES[short][1]


def long_code(language: str) -> str:
    return _LANGUAGES.get(language, (language,))[0]


def same_language(language: str, code: str) -> bool:
    """`code` is a family's own, such as de, deu, de_DE or deu_Latn."""
    return _stem(code) in (language, long_code(language)) or code == language


def own_code(language: str, codes: Iterable[str]) -> str:
    """The one of a family's codes that stands for the language, which may also be given as that code."""
    codes = sorted(codes)
    found = [language] if language in codes else [code for code in codes if same_language(language, code)]
    if len(found) != 1:
        problem = "has several codes for" if found else "lacks the language"
        raise UserError(f"it {problem} {language}. --pair may use its own: {', '.join(found or codes)}")
    return found[0]


def _stem(code: str) -> str:
    return code.replace("-", "_").partition("_")[0]
