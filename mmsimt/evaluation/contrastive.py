"""Whether a model prefers the right translation to a wrong one, in the layout of CoMMuTE (Futeral et al. 2023)."""

from pathlib import Path
from typing import Any

import numpy as np

from mmsimt.data.corpus import read_together
from mmsimt.decoding.translator import Translator
from mmsimt.evaluation import statistics
from mmsimt_common.errors import UserError
from mmsimt_common.progress import progress_bar
from mmsimt_features.names import locate_images


def contrast(
    translator: Translator, folder: Path, pictures: Path | None, policy: str | None, tokenized: bool
) -> list[dict[str, Any]]:
    """The accuracy with the pictures, and without them where the model can do without.

    A pair counts if the right translation has the lower perplexity, as in CoMMuTE's own script.
    """
    direction, needs_image = translator.model.direction, translator.model.card.model.needs_image
    folder = folder / direction.pair if (folder / direction.pair).is_dir() else folder
    names = [f"src.{direction.source}", f"correct.{direction.target}", f"incorrect.{direction.target}"]
    rows = [
        row for row in read_together([folder / name for name in (*names, *["img.order"] * bool(pictures))]) if any(row)
    ]
    if not rows:
        raise UserError(f"{folder / names[0]} holds no sentences")
    sources, right, wrong, *order = map(list, zip(*rows, strict=True))
    conditions: dict[str, Any] = {}
    if pictures:
        with progress_bar() as bar:
            files = bar.track(locate_images(pictures, order[0]).items(), description="Looking at the pictures")
            features = {name: translator.regions(path) for name, path in files}
        conditions["right"] = [features[name] for name in order[0]]
    if not pictures or not needs_image:
        conditions["none"] = None

    def mean_log_probs(targets: list[str], images: Any) -> np.ndarray:
        totals = translator.score(sources, targets, policy, images, tokenized)
        pairs = zip(sources, targets, strict=True)
        return np.divide(totals, [_pieces(translator, source, target, tokenized) for source, target in pairs])

    results = []
    for image, features_of_lines in conditions.items():
        correct = mean_log_probs(right, features_of_lines) > mean_log_probs(wrong, features_of_lines)
        samples = 100 * (statistics.draws(len(rows)) @ correct.astype(float)) / len(rows)
        results.append(
            {"image": image, "accuracy": samples[0], "interval": statistics.interval(samples), "pairs": len(rows)}
        )
    return results


def _pieces(translator: Translator, source: str, target: str, tokenized: bool) -> int:
    """The model's own, with the end."""
    pieces = translator.read_whole(source, tokenized).encode_target(target)
    return 1 + sum(piece != translator.model.vocabularies.target.word_end for piece in pieces)
