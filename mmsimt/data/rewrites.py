"""Further training pairs, made by editing both sides of real ones, for what a corpus has too little of."""

import random
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

from pydantic import Field

from mmsimt.config.loading import read_yaml
from mmsimt.config.options import Options, validate
from mmsimt.config.schema import DataConfig, Strings
from mmsimt.data.casing import capitalize
from mmsimt.data.corpus import Files, read_pairs, sample
from mmsimt.data.lexicon import Lexicon
from mmsimt.data.moses import tokenize_word
from mmsimt.data.tokenizer import NAME_STAND_INS, NUMBER_STAND_INS
from mmsimt_common.errors import UserError
from mmsimt_common.files import write_text

BUILT_IN = "everyday"
SAMPLE = 50_000  # pairs to learn the lexicon from, and to edit
MAX_WORDS = 16  # in longer sentences the rules make more mistakes
SECOND_RULE = 0.3  # of edited pairs, which are offered to another rule that adds a stand-in
OPEN, CLOSE = "⟨", "⟩"

Pair = tuple[str, str]

_ATTACHED = re.compile(r"(?<=\w)([.,;:!?])(?= |$)")
_DETACHED = re.compile(r" ([.,;:!?])(?= |$)")


class Rule(Options):
    """See rewrites.yaml."""

    language: str | None = None
    source: re.Pattern[str]
    becomes: Annotated[Strings, Field(min_length=1)]
    share: Annotated[float, Field(gt=0, le=1)]
    targets: dict[str, dict[re.Pattern[str], str]]

    @property
    def adds_stand_in(self) -> bool:
        return "{n" in self.becomes[0]


class Rules(Options):
    rules: list[Rule]


def rules_file(name: str) -> Path:
    return Path(__file__).with_suffix(".yaml") if name == BUILT_IN else Path(name).expanduser()


def write_rewrites(parts: Sequence[Files], data: DataConfig, rules: Path, stand_ins: bool, out: Files) -> None:
    """Always the same for the same text and rules. Does nothing if `out` exists.

    `stand_ins` says whether the vocabulary has them.
    """
    if out.target.exists():
        return
    usable = [
        rule for rule in validate(Rules, read_yaml(rules), str(rules)).rules if stand_ins or not rule.adds_stand_in
    ]
    try:
        pairs = list(rewrite(sample(read_pairs(parts), SAMPLE), data, usable))
    except (re.error, IndexError) as error:
        raise UserError(f"{rules}: a replacement does not fit its pattern: {error}") from None
    write_text(out.source, "".join(source + "\n" for source, _ in pairs))
    write_text(out.target, "".join(target + "\n" for _, target in pairs))


def rewrite(pairs: Sequence[Pair], data: DataConfig, rules: Sequence[Rule]) -> Iterator[Pair]:
    rules = [rule for rule in rules if rule.language in (None, data.source) and {data.target, "any"} & {*rule.targets}]
    if not data.tokenized:  # the rules expect punctuation to stand apart
        pairs = [(_ATTACHED.sub(r" \1", source), _ATTACHED.sub(r" \1", target)) for source, target in pairs]
    editor = _Editor(Lexicon([(source.split(), target.split()) for source, target in pairs]), data)
    short = [pair for pair in pairs if len(pair[0].split()) <= MAX_WORDS and OPEN not in pair[1]]
    further = [rule for rule in rules if rule.adds_stand_in]
    for rule in rules:
        wanted = round(rule.share * len(pairs))
        for pair in editor.draw.sample(short, len(short)):
            if not wanted:
                break
            if edited := editor.apply(rule, pair):
                while further and editor.draw.random() < SECOND_RULE:
                    edited = editor.apply(editor.draw.choice(further), edited) or edited
                wanted -= 1
                yield editor.finish(edited[0], pair[0], data.source), editor.finish(edited[1], pair[1], data.target)


class _Editor:
    def __init__(self, lexicon: Lexicon, data: DataConfig) -> None:
        self.lexicon, self.data = lexicon, data
        self.draw = random.Random(0)

    def apply(self, rule: Rule, pair: Pair) -> Pair | None:
        source, target = pair
        if not (matches := list(rule.source.finditer(source))):
            return None
        match = self.draw.choice(matches)
        marked = self._mark(source, target, match.groupdict().get("word"))
        free = {
            kind: [word for word in self.draw.sample(words, len(words)) if word not in source]
            for kind, words in (("{number}", NUMBER_STAND_INS), ("{name}", NAME_STAND_INS))
        }
        if marked is None or min(map(len, free.values())) < 2:
            return None
        for pattern, replacement in rule.targets.get(self.data.target, rule.targets.get("any", {})).items():
            marked = pattern.sub(replacement, marked, count=1)
        if OPEN in marked:
            return None
        source = source[: match.start()] + match.expand(self.draw.choice(rule.becomes)) + source[match.end() :]
        for kind, words in free.items():
            for word in words:
                source, marked = source.replace(kind, word, 1), marked.replace(kind, word, 1)
        return source, marked

    def finish(self, text: str, original: str, language: str) -> str:
        """Puts an edited sentence into the form of the training text."""
        if self.data.tokenized:
            return re.sub(r"\S*'\S*", lambda word: " ".join(tokenize_word(word[0], language)), text)
        text = _DETACHED.sub(r"\1", text)
        return capitalize(text, language) if original[0].isupper() else text

    def _mark(self, source: str, target: str, word: str | None) -> str | None:
        if word is None:
            return OPEN + CLOSE + target
        words = target.split()
        if (place := self.lexicon.align(source.split(), words, word)) is None:
            return None
        return " ".join([*words[:place], OPEN + words[place] + CLOSE, *words[place + 1 :]])
