"""`mmsimt inspect`: one sentence's lattice, drawn."""

from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor

from mmsimt.config.schema import LatticeConfig
from mmsimt.data.batching import collate
from mmsimt.data.moses import tokenize_word
from mmsimt.data.subwords import END
from mmsimt.decoding.engine import Engine
from mmsimt.decoding.streams import Hypothesis
from mmsimt.decoding.translator import Translator
from mmsimt.lattice import best_path, posteriors
from mmsimt.training.lattice import fill_lattice, run_towers, score_cells
from mmsimt_features.errors import UserError
from mmsimt_features.lines import clean

MAX_SIDE = 120  # more rows or columns than a figure can label


@torch.no_grad()
def draw_lattice(
    translator: Translator,
    source: str,
    target: str | None,
    out: Path,
    policy: str | None = None,
    zeta: float = 3.0,
    image: Path | None = None,
    tokenized: bool = False,
) -> None:
    model, network = translator.model, translator.model.network
    if "action" not in network.heads:
        raise UserError("Only a model trained with the lattice objective has a lattice to draw")
    if out.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise UserError(f"--out must end in .png, .pdf or .svg, not {out}")
    reader = translator.read(source, tokenized)
    reader.source.regions = regions = translator.regions(image)
    decoded = Hypothesis(reader.source, translator.policy(policy))
    Engine(model).advance([decoded])
    pieces = decoded.pieces
    if target is not None:
        words = clean(target).split()
        tokens = [token for word in words for token in tokenize_word(word, model.card.target)] if reader.raw else words
        pieces = model.vocabularies.target.encode(tokens)
    ends = reader.source.unit_ends
    if not ends or max(len(ends), len(pieces)) > MAX_SIDE:
        raise UserError(f"--source needs at least one word, and neither side may pass the limit of {MAX_SIDE} units")

    batch = collate(
        (0,), np.array([reader.source.pieces]), np.array([[*pieces, END]]), model.vocabularies, model.card.unit
    )
    if detector := model.card.detector:
        features = torch.zeros(0, detector.width) if regions is None else torch.from_numpy(regions)
        padded = torch.nn.functional.pad(features, (0, 0, 0, 1))[None]
        batch = batch._replace(regions=padded, region_counts=torch.tensor([len(features)]))
    batch, config = batch.to(network.device), LatticeConfig(zeta=zeta)
    cells = score_cells(network, run_towers(network, batch), batch, config)
    lattice = fill_lattice(network, cells, batch, config)
    writing = lattice.write_logits.sigmoid()
    writing[..., -1] = 1  # nothing is left to read
    panels = {
        "Word probability": lattice.token_log_probs.exp(),
        "Write probability": writing,
        f"Prior (zeta {zeta:g})": lattice.log_prior.exp(),
        "Posterior": posteriors(*lattice),
    }
    path = [*decoded.delays, len(ends)] if target is None else best_path(*lattice)[0].tolist()
    units = [
        model.vocabularies.source.decode(reader.source.pieces[a:b]) for a, b in zip([0, *ends], ends, strict=False)
    ]
    vocabulary = model.vocabularies.target
    rows = [vocabulary.texts[piece] + ("" if vocabulary.ends_word[piece] else "·") for piece in pieces]
    _draw(panels, path, "the decoded path" if target is None else "the best path", units, [*rows, "(end)"], out)


def _draw(
    panels: dict[str, Tensor], path: list[int], name: str, columns: list[str], rows: list[str], out: Path
) -> None:
    figure = Figure(figsize=(2.5 + 4 * max(2.2, 0.24 * len(columns)), 2.2 + 0.24 * len(rows)), layout="constrained")
    every = figure.subplots(1, len(panels), sharey=True)
    across = np.repeat([1, *path], 2)[1:-1] - 1
    down = np.repeat(np.arange(len(path)), 2)
    for axes, (title, values) in zip(every, panels.items(), strict=True):
        shown = axes.imshow(values[0].float().numpy(force=True), cmap="Blues", vmin=0, vmax=1, aspect="auto")
        axes.plot(across, down, color="tab:orange", marker="o", markevery=slice(1, None, 2), markersize=4)
        axes.set_xticks(range(len(columns)), columns, rotation=90, parse_math=False)
        axes.set_yticks(range(len(rows)), rows, parse_math=False)
        axes.set_title(title)
    figure.colorbar(shown, ax=every, shrink=0.8)
    figure.supxlabel(f"Orange: {name}, with a dot at each write", fontsize="medium")
    out.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(out, dpi=110)
