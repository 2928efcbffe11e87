"""`mmsimt inspect`: one sentence's lattice, drawn."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor

from mmsimt.backends import backend_for
from mmsimt.config.schema import LatticeConfig
from mmsimt.data.batching import Batch, collate
from mmsimt.data.tokenizer import STAND_INS
from mmsimt.data.words import SPACE
from mmsimt.decoding.hypothesis import Hypothesis
from mmsimt.decoding.sentence import Reader
from mmsimt.decoding.translator import Translator
from mmsimt.evaluation.effects import Effect, picture_effects
from mmsimt.lattice import best_path, posteriors
from mmsimt.training.objectives.lattice import Lattice, fill_lattice, log_prior, run_towers, score_cells
from mmsimt.training.objectives.prefixes import score_prefixes
from mmsimt_common.errors import UserError
from mmsimt_common.files import DRAWN_BY, check_drawing, replacing

MAX_SIDE = 120  # more rows or columns than a figure can label
MARKS = {"changed": ("*", "#a3264a", "changed by the picture"), "earlier": ("<", "#00694c", "let out earlier by it")}
MAKER_KEYS = {".png": "Software", ".pdf": "Creator", ".svg": "Creator"}


@torch.no_grad()
def draw_lattice(
    translator: Translator,
    source: str,
    target: str | None,
    out: Path,
    policy: str | None,
    zeta: float,
    image: Path | None,
    tokenized: bool,
) -> None:
    """It prints the score of a `target`. With a picture that is optional, it prints and marks what the picture did."""
    model, network = translator.model, translator.model.network
    if "action" not in network.heads:
        raise UserError("Only a model trained with the lattice objective, or by `mmsimt adapt`, has a lattice to draw")
    if out.suffix.lower() not in MAKER_KEYS:
        raise UserError(f"--out must end in .png, .pdf or .svg, not {out}")
    check_drawing(out, image)
    regions = translator.regions(image)
    reader, decoded = _decode(translator, source, policy, regions, tokenized)
    pieces = decoded.pieces if target is None else reader.encode_target(target)
    ends = reader.source.unit_ends
    if max(len(ends), len(pieces)) > MAX_SIDE:
        raise UserError(f"Neither side may pass the limit of {MAX_SIDE} units")

    lattice = _lattice(reader, pieces, regions, LatticeConfig(zeta=zeta, band=None))
    writing = lattice.write_logits.sigmoid()
    writing[..., -1] = 1  # nothing is left to read
    panels = {
        "Word probability": lattice.token_log_probs.exp(),
        "Write probability": writing,
        f"Prior (zeta {zeta:g})": lattice.log_prior.exp(),
        "Posterior": posteriors(*lattice),
    }
    path = [*decoded.delays, len(ends)] if target is None else best_path(*lattice)[0].tolist()
    vocabulary = model.vocabularies.target
    units = [
        model.vocabularies.source.decode(reader.source.pieces[a:b]) for a, b in zip([0, *ends], ends, strict=False)
    ]
    rows = [vocabulary.spell([piece]).strip() + ("" if vocabulary.ends_word[piece] else "·") for piece in pieces]
    rows = ["(word ends)" if piece == vocabulary.word_end else row for piece, row in zip(pieces, rows, strict=True)]
    effects: list[Effect] = []
    if regions is not None and target is None and not model.card.model.needs_image:
        _, plain = _decode(translator, source, policy, None, tokenized)
        effects = picture_effects([*map(str, pieces)], decoded.delays, [*map(str, plain.pieces)], plain.delays)
        _print_effects(translator, source, policy, regions, tokenized)
    if target is not None:
        _print_score(translator, source, target, policy, regions, tokenized)
    name = "the decoded path" if target is None else "the best path"
    _draw(panels, path, name, _readable(reader, units), [*_readable(reader, rows), "(end)"], effects, out)


def _decode(
    translator: Translator, source: str, policy: str | None, regions: np.ndarray | None, tokenized: bool
) -> tuple[Reader, Hypothesis]:
    readers = translator.read(source, tokenized)
    if len(readers) != 1:
        raise UserError(f"--source must be one sentence of at least one word, and it has {len(readers)} sentences")
    readers[0].source.regions = regions
    decoded = Hypothesis(readers[0].source, translator.policy(policy))
    translator.engine(1).advance([decoded])
    return readers[0], decoded


def _lattice(reader: Reader, pieces: list[int], regions: np.ndarray | None, config: LatticeConfig) -> Lattice:
    model, network = reader.model, reader.model.network
    batch = _batch(reader, pieces, regions).to(network.device)
    if not model.card.pretrained:
        return fill_lattice(network, score_cells(network, run_towers(network, batch), batch, config), batch, config)
    backend: Any = backend_for(model)
    cells = score_prefixes(backend, [reader.source], batch.target.tolist(), (-math.inf, math.inf))
    batch = batch._replace(
        visible=batch.visible.new_tensor([reader.source.unit_ends]), source_lengths=cells.source_lengths
    )
    verdict = cells.judge(model, network.see(batch.regions, batch.region_counts))
    lattice = cells.lattice(cells.log_probs + verdict.gains, verdict.write_logits, 0)
    return lattice._replace(log_prior=log_prior(batch, config))


def _batch(reader: Reader, pieces: list[int], regions: np.ndarray | None) -> Batch:
    model = reader.model
    source, target = np.array([reader.source.pieces]), np.array([[*pieces, model.vocabularies.target.end]])
    batch = collate((0,), source, target, model.vocabularies, model.card.unit, model.output)
    if model.card.detector is None:
        return batch
    features = torch.zeros(0, model.card.detector.width) if regions is None else torch.from_numpy(regions)
    padded = torch.nn.functional.pad(features, (0, 0, 0, 1))[None]
    return batch._replace(regions=padded, region_counts=torch.tensor([len(features)]))


def _readable(reader: Reader, labels: list[str]) -> list[str]:
    originals = dict.fromkeys(STAND_INS, "?") | {each.stand_in: each.original for each in reader.verbatim.kept}
    return [originals.get(label, label).replace(SPACE, "") for label in labels]


def _print_score(
    translator: Translator, source: str, target: str, policy: str | None, regions: np.ndarray | None, tokenized: bool
) -> None:
    (whole,) = translator.score([source], [target], None, [regions], tokenized)
    (timed,) = translator.score([source], [target], translator.policy(policy), [regions], tokenized)
    spec = policy or translator.model.direction.policy
    print(f"Log-probability: {whole:.3f} given the whole source, and {timed:.3f} under {spec}")


def _print_effects(
    translator: Translator, source: str, policy: str | None, regions: np.ndarray, tokenized: bool
) -> None:
    outputs = []
    for image in (regions, None):
        stream = translator.stream(policy, image, tokenized)
        outputs.append((stream.push(source, final=True), stream.delays))
    (words, delays), (plain_words, plain_delays) = outputs
    marks = [MARKS[effect][0] if effect else "" for effect in picture_effects(words, delays, plain_words, plain_delays)]
    print(
        "With the picture:", *(f"{mark}{word}/{delay}" for mark, word, delay in zip(marks, words, delays, strict=True))
    )
    print("Without it:      ", *(f"{word}/{delay}" for word, delay in zip(plain_words, plain_delays, strict=True)))
    print("Numbers count the source words read.", _legend())


def _legend() -> str:
    return "; ".join(f"{mark} {meaning}" for mark, _, meaning in MARKS.values())


def _draw(
    panels: dict[str, Tensor],
    path: list[int],
    name: str,
    columns: list[str],
    rows: list[str],
    effects: list[Effect],
    out: Path,
) -> None:
    figure = Figure(figsize=(2.5 + 4 * max(2.2, 0.24 * len(columns)), 2.2 + 0.24 * len(rows)), layout="constrained")
    every = figure.subplots(1, len(panels), sharey=True)
    across = np.repeat([1, *path], 2)[1:-1] - 1
    down = np.repeat(np.arange(len(path)), 2)
    marked = {place: MARKS[effect] for place, effect in enumerate(effects) if effect}
    labels = [f"{marked[place][0]} {row}" if place in marked else row for place, row in enumerate(rows)]
    for axes, (title, values) in zip(every, panels.items(), strict=True):
        shown = axes.imshow(values[0].float().numpy(force=True), cmap="Blues", vmin=0, vmax=1, aspect="auto")
        axes.plot(across, down, color="tab:orange", marker="o", markevery=slice(1, None, 2), markersize=4)
        axes.set_xticks(range(len(columns)), columns, rotation=90, parse_math=False)
        axes.set_yticks(range(len(rows)), labels, parse_math=False)
        axes.set_title(title)
    for place, (_, colour, _) in marked.items():
        every[0].get_yticklabels()[place].set(color=colour, fontweight="bold")
    figure.colorbar(shown, ax=every, shrink=0.8)
    figure.supxlabel(f"Orange: {name}, with a dot at each write" + f". {_legend()}" * bool(effects), fontsize="medium")
    with replacing(out) as partial:
        suffix = out.suffix.lower()
        figure.savefig(partial, format=suffix[1:], dpi=110, metadata={MAKER_KEYS[suffix]: DRAWN_BY})
