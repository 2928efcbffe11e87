"""From `hf:NAME` to a model's tokenisers, which carry what runs it."""

from pathlib import Path
from typing import Any

import transformers

from mmsimt.config.card import Direction, Pretrained
from mmsimt.data.tokenizer import Vocabularies
from mmsimt.data.words import is_unspaced
from mmsimt.models.hub.prompts import make_prompt
from mmsimt.models.hub.runners import ChatModel, EncoderDecoder, Runner
from mmsimt.models.hub.t5 import T5
from mmsimt.models.hub.tokenizers import HubSource, HubTarget
from mmsimt.models.hub.whisper import Whisper
from mmsimt_common.devices import release_memory
from mmsimt_common.errors import UserError
from mmsimt_common.files import checksum, digest
from mmsimt_common.hub import SAFETENSORS, TORCH_WEIGHTS, fetch_weights, loading, refuse_missing_weights


def load_translator(wanted: Pretrained, direction: Direction) -> tuple[Vocabularies, Pretrained]:
    """Also gives the revision that was loaded. No code of the repository's is run."""
    name, local = _locate(wanted.name)
    revision = None if local else wanted.revision
    config = _read_config(wanted.name, revision)
    hears = config.model_type == "whisper"
    written = [direction.target] if hears else [direction.source, direction.target]
    if unspaced := [*filter(is_unspaced, written)]:
        raise UserError(f"Pretrained models cannot yet take a script without spaces, as {unspaced[0]} has")
    release_memory()  # an earlier model's layers refer to themselves, so its weights may still be in memory
    with loading(f"hf:{wanted.name}"):
        weights = fetch_weights(name, revision, (SAFETENSORS, TORCH_WEIGHTS))
        found = digest([*map(checksum, weights)]) if local else weights[0].parent.name
        if wanted.revision not in (None, found) and local:
            raise UserError("its weights are not those that this model was made for")
        shared = {"revision": None if local else found, "trust_remote_code": False}
        kind = transformers.AutoModelForSeq2SeqLM if config.is_encoder_decoder else transformers.AutoModelForCausalLM
        kind = transformers.AutoModelForSpeechSeq2Seq if hears else kind
        model, report = kind.from_pretrained(
            name,
            use_safetensors=weights[0].suffix == ".safetensors",
            output_loading_info=True,
            attn_implementation="eager",
            dtype="float32",
            **shared,
        )
        refuse_missing_weights(report)
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, **shared)
        runner: Runner
        if hears:
            extractor = transformers.AutoFeatureExtractor.from_pretrained(name, **shared)
            runner = Whisper(model.eval(), tokenizer, extractor, direction.source, direction.target)
        else:
            prompt = make_prompt(model, tokenizer, direction.source, direction.target)
            general = EncoderDecoder if config.is_encoder_decoder else ChatModel
            runner = (T5 if config.model_type == "t5" else general)(model.eval(), prompt)
    identity = f"{name} {found} {direction.pair}"
    vocabularies = Vocabularies(HubSource(tokenizer, runner, identity), HubTarget(tokenizer, runner, identity))
    return vocabularies, Pretrained(name=name, revision=found)


def takes_speech(name: str) -> bool:
    """`name` is without `hf:`."""
    return _read_config(name, None).model_type == "whisper"


def _locate(name: str) -> tuple[str, bool]:
    """Also gives whether it is a folder."""
    folder = Path(name).expanduser()
    return (str(folder.absolute()), True) if folder.is_dir() else (name, False)


def _read_config(name: str, revision: str | None) -> Any:
    found, local = _locate(name)
    with loading(f"hf:{name}"):
        if not local and Path(found).is_absolute():
            raise UserError("there is no such folder")
        return transformers.AutoConfig.from_pretrained(found, revision=revision, trust_remote_code=False)
