"""Fits the predictor of a picture's pieces, from pictures and from captions that stand in for pictures."""

import copy
import logging
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from mmsimt.data.pictures import Imitator
from mmsimt.models.fusions.reader import PiecePredictor
from mmsimt.models.layers import prefix_mask
from mmsimt_common.devices import fast_half
from mmsimt_common.progress import progress_bar
from mmsimt_features.store import FeatureStore

log = logging.getLogger(__name__)

BATCH = 256
LEAST_UPDATES = 200  # a small corpus gets smaller batches
LEAST_SENTENCES = 3  # that hold a piece; a rarer one is never lifted
RATE, DECAY = 3e-3, 1.0
NOISE = 0.5  # on standardised features

Bags = list[np.ndarray]  # the target pieces of each picture or caption


@dataclass
class Pictures:
    store: FeatureStore
    rows: np.ndarray
    bags: Bags

    def read(self, places: np.ndarray, device: torch.device) -> tuple[Tensor, Tensor]:
        regions, counts = self.store.read(self.rows[places])
        return torch.from_numpy(regions).to(device), torch.from_numpy(counts).to(device)


@dataclass
class Captions:
    imitator: Imitator
    places: np.ndarray  # among the imitator's
    bags: Bags


def fit_predictor(
    predictor: PiecePredictor,
    pictures: Pictures,
    held_out: Pictures,
    captions: Captions | None,
    whole: bool,
    epochs: int,
) -> None:
    """With `whole`, only a picture's first region counts. It keeps the epoch that predicts `held_out` best."""
    device = predictor.usual.device
    bags = pictures.bags + (captions.bags if captions else [])
    pieces = _set_statistics(predictor, pictures, captions.bags if captions else pictures.bags, whole)
    random = np.random.default_rng(torch.initial_seed())
    # Only the pieces that can be learned take part, in an output layer of their own.
    student = copy.deepcopy(predictor).requires_grad_()
    student.usual = predictor.usual[pieces]
    student.output.weight = torch.nn.Parameter(predictor.output.weight[pieces])
    columns = torch.full_like(predictor.usual, len(pieces), dtype=torch.int64).cpu()
    columns[pieces] = torch.arange(len(pieces))

    def targets(own: Bags) -> Tensor:
        rows = torch.from_numpy(np.repeat(np.arange(len(own)), list(map(len, own))))
        table = torch.zeros(len(own), len(pieces) + 1)
        table[rows, columns[torch.from_numpy(np.concatenate(own))]] = 1
        return table[:, :-1].to(device)

    size = min(BATCH, max(8, len(bags) * epochs // LEAST_UPDATES))
    updates, done = epochs * math.ceil(len(bags) / size), 0
    optimizer = torch.optim.AdamW(student.parameters(), RATE, weight_decay=DECAY, fused=True)
    best, kept = 0.0, copy.deepcopy(student.state_dict())
    with progress_bar() as bar:
        for _ in bar.track(range(epochs), description="Learning what the pictures say"):
            student.train()
            for places in np.array_split(torch.randperm(len(bags)).numpy(), math.ceil(len(bags) / size)):
                places = np.sort(places)  # the pictures come first
                regions, counts = pictures.read(places[places < len(pictures.bags)], device)
                inputs = student.standardize(regions)
                if captions:
                    drawn = captions.imitator(captions.places[places[len(inputs) :] - len(pictures.bags)], random)
                    imitated = student.standardize(torch.from_numpy(drawn).to(device))
                    inputs, counts = torch.cat([inputs, imitated]), F.pad(counts, (0, len(imitated)), value=1)
                with torch.autocast(device.type, torch.bfloat16, fast_half(device)):
                    logits = student(inputs + NOISE * torch.randn_like(inputs), counts)
                logits.backward((logits.sigmoid() - targets([bags[place] for place in places])) / len(places))
                optimizer.param_groups[0]["lr"], done = RATE * (1 - done / updates), done + 1
                optimizer.step()
                optimizer.zero_grad()
            gain = sum(_gain(student, held_out, places, targets) for places in _chunks(len(held_out.rows)))
            if gain > best:
                best, kept = gain, copy.deepcopy(student.state_dict())
    weight = predictor.output.weight.index_copy(0, pieces.to(device), kept["output.weight"])
    predictor.load_state_dict(kept | {"usual": predictor.usual, "output.weight": weight})
    log.info("A held-out picture tells %.1f nats about the pieces of its translations", best / len(held_out.rows))


def _set_statistics(predictor: PiecePredictor, pictures: Pictures, bags: Bags, whole: bool) -> Tensor:
    """Also gives the pieces that are frequent enough to learn."""
    predictor.regions.fill_(1 if whole else pictures.store.max_regions)
    sample = np.arange(len(pictures.rows))[:: max(1, len(pictures.rows) // 1000)]
    regions, counts = pictures.read(sample, predictor.usual.device)
    real = predictor.standardize(regions)[prefix_mask(counts, int(predictor.regions))]
    predictor.centre.copy_(real.mean(0))
    predictor.spread.copy_((real - predictor.centre).square().mean().sqrt().clamp(min=1e-4))
    counts = torch.from_numpy(np.bincount(np.concatenate(bags), minlength=len(predictor.usual)))
    predictor.usual.copy_(((counts + 0.5) / (len(bags) + 1)).logit())
    return ((counts >= LEAST_SENTENCES) & (counts < len(bags))).nonzero()[:, 0]


@torch.no_grad()
def _gain(student: PiecePredictor, pictures: Pictures, places: np.ndarray, targets: Callable[[Bags], Tensor]) -> float:
    """In nats, over knowing nothing of these pictures."""
    regions, counts = pictures.read(places, student.usual.device)
    logits, wanted = (
        student.eval()(student.standardize(regions), counts),
        targets([pictures.bags[each] for each in places]),
    )
    losses = [
        F.binary_cross_entropy_with_logits(each, wanted, reduction="sum")
        for each in (student.usual.expand_as(logits), logits)
    ]
    return float(losses[0] - losses[1])


def _chunks(count: int) -> Iterator[np.ndarray]:
    return (np.arange(start, min(start + BATCH, count)) for start in range(0, count, BATCH))
