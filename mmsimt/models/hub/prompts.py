"""What each family of translators expects around the source, and before the translation."""

import re
from typing import Any, NamedTuple

from mmsimt.models.hub.languages import LONG_CODES, english_name, own_code, same_language
from mmsimt_common.errors import UserError

INSTRUCTION = "Translate this {source} text into {target}. Answer with the translation alone.\n\n{source}:"
_PLACE = "SOURCE-GOES-HERE"


class Prompt(NamedTuple):
    """In ids. A chat model reads `start` too after the source, and has nothing that only closes a source."""

    before: list[int]  # the source
    closing: list[int]  # after a source that is complete
    start: list[int]  # before the translation
    closes_prefixes: bool = True  # most families have never seen a source without `closing`, and babble on one


def make_prompt(model: Any, tokenizer: Any, source: str, target: str) -> Prompt:
    """Refuses a pair that the model is known to lack."""
    if not model.config.is_encoder_decoder:
        return _chat(tokenizer, source, target)
    families = {"t5": _t5, "mt5": _t5, "marian": _marian, "m2m_100": _tagged, "mbart": _tagged}
    if model.config.model_type not in families:
        raise UserError(f"it is a {model.config.model_type} model. Known: {', '.join(families)}, and chat models")
    return families[model.config.model_type](model, tokenizer, source, target)


def _t5(model: Any, tokenizer: Any, source: str, target: str) -> Prompt:
    tasks = getattr(model.config, "task_specific_params", None) or {}
    pairs = [name.removeprefix("translation_").replace("_to_", "-") for name in tasks if "translation_" in name]
    # Flan-T5 lists the same tasks as the first T5, but was taught many more. Its layers are gated.
    if pairs and not model.config.is_gated_act and f"{source}-{target}" not in pairs:
        raise UserError(f"it does not translate {source}-{target}. Its pairs: {', '.join(pairs)}")
    before = _encode(tokenizer, f"translate {english_name(source)} to {english_name(target)}:")
    start = [model.generation_config.decoder_start_token_id]
    return Prompt(before, [tokenizer.eos_token_id], start, closes_prefixes=model.config.is_gated_act)


def _marian(model: Any, tokenizer: Any, source: str, target: str) -> Prompt:
    tags = {tag[2:-2]: tag for tag in tokenizer.supported_language_codes}
    # Its tokeniser names one language, several joined by +, or a group such as ROMANCE, gem or mul.
    for language, named in [(source, tokenizer.source_lang), *([] if tags else [(target, tokenizer.target_lang)])]:
        codes = (named or "").split("+")
        is_group = not named or not all(re.fullmatch("[a-z]{2}", code) or code in LONG_CODES for code in codes)
        if not is_group and not any(same_language(language, code) for code in codes):
            own = f"{tokenizer.source_lang}-{tokenizer.target_lang}"
            raise UserError(f"it does not translate {source}-{target}, but {own}")
    before = [tokenizer.convert_tokens_to_ids(tags[own_code(target, tags)])] if tags else []
    return Prompt(before, [tokenizer.eos_token_id], [model.generation_config.decoder_start_token_id])


def _tagged(model: Any, tokenizer: Any, source: str, target: str) -> Prompt:
    """M2M-100, NLLB and mBART, whose tokenisers know where their languages' tags go."""
    specials = (
        re.fullmatch(r"__(\w+)__|([a-z]{2,3}_[A-Z][A-Za-z]{1,3})", each) for each in tokenizer.all_special_tokens
    )
    tags = {match[1] or match[2]: tokenizer.convert_tokens_to_ids(match[0]) for match in specials if match}
    tags = getattr(tokenizer, "lang_code_to_id", None) or tags
    tokenizer.src_lang, tag = own_code(source, tags), tags[own_code(target, tags)]
    frame = tokenizer("").input_ids
    before, closing = frame[: frame.index(tokenizer.eos_token_id)], frame[frame.index(tokenizer.eos_token_id) :]
    tag_first = model.config.model_type == "mbart" and not before  # the first mBART, whose tag ends the source
    return Prompt(before, closing, [tag] if tag_first else [tokenizer.eos_token_id, tag])


def _chat(tokenizer: Any, source: str, target: str) -> Prompt:
    if not tokenizer.chat_template:
        raise UserError("it is a language model without a chat template")
    request = INSTRUCTION.format(source=english_name(source), target=english_name(target))
    message = {"role": "user", "content": f"{request} {_PLACE}"}
    text = tokenizer.apply_chat_template([message], tokenize=False, add_generation_prompt=True)
    before, _, after = text.partition(f" {_PLACE}")
    return Prompt(_encode(tokenizer, before), [], _encode(tokenizer, after))


def _encode(tokenizer: Any, text: str) -> list[int]:
    return tokenizer(text, add_special_tokens=False).input_ids
