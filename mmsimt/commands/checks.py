"""Finds the mix-ups of files that would give a score, but a wrong one."""

import logging
from collections.abc import Iterable, Mapping, Sequence

from mmsimt.data.forms import describe, form_of
from mmsimt.data.language import plain_words
from mmsimt.decoding.familiarity import Familiarity
from mmsimt.evaluation.logs import Instance
from mmsimt.models.model import Model
from mmsimt_common.errors import UserError

log = logging.getLogger(__name__)

SENTENCES_LOOKED_AT = 500


def settle_form(model: Model, texts: Mapping[object, Sequence[str]], tokenized: bool) -> bool:
    """Whether to read and score these files as tokenised."""
    forms = {form: name for name, lines in texts.items() if (form := form_of(lines, name))}
    if len(forms) > 1:
        raise UserError(
            f"{forms['raw']} is {describe('raw')}, but {forms['tokenized']} is {describe('tokenized')}. "
            "Give both as ordinary text, or both tokenised with --tokenized."
        )
    if tokenized and "raw" in forms:
        raise UserError(f"{forms['raw']} is {describe('raw')}. Leave out --tokenized.")
    if "tokenized" not in forms or (tokenized and not _writes_capitals(model)):
        return tokenized
    if _writes_capitals(model):
        raise UserError(
            f"{forms['tokenized']} is {describe('tokenized')}, but the model was trained on ordinary text. "
            "Give ordinary text, without --tokenized."
        )
    log.info("%s is %s, so it is read as with --tokenized", forms["tokenized"], describe("tokenized"))
    return True


def check_direction(model: Model, instances: Sequence[Instance]) -> None:
    """Refuses a source that is in the target language, when the reference is not."""
    sample = instances[:SENTENCES_LOOKED_AT]
    sources, references = [each.source for each in sample], [each.reference or "" for each in sample]
    if model.source_language.known:
        unknown = [_unknown_share(model, lines) for lines in (sources, references)]
        swapped = unknown[0] > 0.5 and unknown[0] > 1.5 * unknown[1]
    else:
        written = _words(model, (each.prediction for each in sample))
        shares = [len(written & _words(model, lines)) / max(1, len(written)) for lines in (sources, references)]
        swapped = shares[0] > 0.1 and shares[0] > 2 * shares[1]
    if swapped:
        direction = model.direction
        raise UserError(
            f"--source and --reference look swapped: the model translates {direction.source} into {direction.target}, "
            f"and the source begins {sources[0][:60]!r}"
        )


def _unknown_share(model: Model, lines: list[str]) -> float:
    words, unknown = Familiarity(model).look_up(" ".join(lines))
    return len(unknown) / max(1, len(words))


def _words(model: Model, lines: Iterable[str]) -> set[str]:
    return set(plain_words(" ".join(lines), model.direction.target, model.target_language.characters))


def _writes_capitals(model: Model) -> bool:
    return not model.card.tokenized and any(text != text.lower() for text in model.vocabularies.target.texts)
