"""From `hf:NAME` to a model's tokenisers, which carry what runs it."""

from pathlib import Path

import transformers

from mmsimt.config.card import Direction, Pretrained
from mmsimt.data.tokenizer import Vocabularies
from mmsimt.models.hub.languages import is_unspaced
from mmsimt.models.hub.prompts import make_prompt
from mmsimt.models.hub.runners import ChatModel, EncoderDecoder
from mmsimt.models.hub.tokenizers import HubSource, HubTarget
from mmsimt_common.errors import UserError
from mmsimt_common.files import checksum, digest
from mmsimt_common.hub import SAFETENSORS, TORCH_WEIGHTS, fetch_weights, loading, refuse_missing_weights


def load_translator(wanted: Pretrained, direction: Direction) -> tuple[Vocabularies, Pretrained]:
    """Also gives the revision that was loaded. No code of the repository's is run."""
    if unspaced := [code for code in (direction.source, direction.target) if is_unspaced(code)]:
        raise UserError(f"Pretrained translators cannot yet take a script without spaces, as {unspaced[0]} has")
    local = Path(wanted.name).expanduser().is_dir()
    name = str(Path(wanted.name).expanduser().absolute()) if local else wanted.name
    with loading(f"hf:{wanted.name}"):
        if not local and Path(name).is_absolute():
            raise UserError("there is no such folder")
        revision = None if local else wanted.revision
        config = transformers.AutoConfig.from_pretrained(name, revision=revision, trust_remote_code=False)
        weights = fetch_weights(name, revision, (SAFETENSORS, TORCH_WEIGHTS))
        found = digest([*map(checksum, weights)]) if local else weights[0].parent.name
        if wanted.revision not in (None, found) and local:
            raise UserError("its weights are not those that this model was made for")
        shared = {"revision": None if local else found, "trust_remote_code": False}
        kind = transformers.AutoModelForSeq2SeqLM if config.is_encoder_decoder else transformers.AutoModelForCausalLM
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
        prompt = make_prompt(model, tokenizer, direction.source, direction.target)
    runner = (EncoderDecoder if config.is_encoder_decoder else ChatModel)(model.eval(), prompt)
    identity = f"{name} {found} {direction.pair}"
    vocabularies = Vocabularies(HubSource(tokenizer, runner, identity), HubTarget(tokenizer, runner, identity))
    return vocabularies, Pretrained(name=name, revision=found)
