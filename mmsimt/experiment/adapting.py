"""`mmsimt adapt`: a run of `configs/adapt.yaml` on the user's text, of which only the model is kept."""

import json
import shutil
from pathlib import Path

import torch
from tabulate import tabulate

from mmsimt.config.folders import CARD, HUB, RECORD
from mmsimt.config.loading import load_experiment
from mmsimt.config.schema import parse_pair
from mmsimt.data.corpus import sample
from mmsimt.data.forms import describe, form_of
from mmsimt.decoding.translator import Translator
from mmsimt.experiment.run import train
from mmsimt.experiment.synthetic import translate_file
from mmsimt.models.hub.linear import keep_few_kernels
from mmsimt.models.model import Model
from mmsimt_common.errors import UserError
from mmsimt_common.files import checksum, digest, write_text
from mmsimt_common.lines import read_lines

WORK = ".adapting"  # in the folder of the model, until that is finished
MOST_LINES = 20_000  # that the segmenter learns from; the head takes a sample of them
LEAST_LINES = 20
HELD_OUT = 100
WORDS = range(2, 61)  # in a line that is used; a longer one would cost as much as ten usual ones


def adapt(name: str, pair: str, text: Path, out: Path, lag: float, sentences: int, device: str | None) -> str:
    """Returns the curve on the held-out lines, as a table."""
    if not name.startswith(HUB):
        raise UserError(f"adapt takes a pretrained translator, as in {HUB}google-t5/t5-small, not {name}")
    work = out / WORK
    if out.exists() and not work.exists() and any(out.iterdir()):
        raise UserError(f"{out} is not empty")
    keep_few_kernels()  # `train` would be too late, since the held-out lines are translated first
    source, target = parse_pair(pair)
    training, held_out = _split(text)
    translator = Translator.load(name, device, pair)
    write_text(work / "train", "".join(line + "\n" for line in training))
    write_text(work / "valid", "".join(line + "\n" for line in held_out))
    own = f"valid-{digest([name, pair, checksum(work / 'valid')])}"
    translate_file(translator, work / "valid", None, work / own, beam=1)
    del translator
    data = {"root": work, "source": source, "target": target, "valid": {"target": own}}
    systems = {"segmenting": {"init": name}, "adapted": {"lag": lag, "training": {"pairs": sentences}}}
    folder = train(load_experiment("configs/adapt.yaml", {"data": data, "systems": systems}), work, "adapted", device)
    model, curve = Model.load(folder), json.loads((folder / RECORD).read_bytes())["curves"][pair]
    if not (out / CARD).exists():
        model.save(out, torch.float32)
    shutil.rmtree(work)
    table = tabulate(curve, ("Threshold", "AL_hyp", "BLEU"), floatfmt=("g", ".2f", ".2f"))
    return (
        f"{table}\n\nBLEU is against the model's own translations of {len(held_out)} whole held-out lines. "
        f"For a lag of {lag:g}, the default policy is {model.direction.policy}."
    )


def _split(text: Path) -> tuple[list[str], list[str]]:
    """The lines to learn from, and those to choose the threshold on."""
    if form_of(read_lines(text), text) == "tokenized":
        raise UserError(f"{text} is {describe('tokenized')}. A pretrained translator needs ordinary text.")
    lines = sample((line for line in read_lines(text) if len(line.split()) in WORDS), MOST_LINES)
    lines = sorted(set(lines), key=digest)
    if len(lines) < LEAST_LINES:
        raise UserError(
            f"{text} has {len(lines)} different lines of {WORDS[0]} to {WORDS[-1]} words, and adapt needs at least "
            f"{LEAST_LINES}. Give one sentence a line; a thousand or more are best."
        )
    count = min(HELD_OUT, len(lines) // 5)
    return lines[count:], lines[:count]
