"""GSiMT's objective: the likelihood of the target, summed over all read/write paths."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from mmsimt.config.schema import LatticeConfig, TrainingConfig
from mmsimt.data.batching import Batch
from mmsimt.lattice import band, log_likelihood, poisson_log_prior, posteriors, word_scores
from mmsimt.lattice.placing import PROBES, probes, worth_scoring
from mmsimt.models.fusions import Fusion
from mmsimt.models.fusions.prior import WordPrior
from mmsimt.models.layers import Memory, prefix_mask
from mmsimt.models.model import Model
from mmsimt.models.network import Network
from mmsimt.training.objectives.base import Objective
from mmsimt.training.objectives.paths import multi_path_reads
from mmsimt.training.objectives.shortlist import Shortlist, make_shortlist
from mmsimt_common.devices import matmul_dtype

CELLS_AT_ONCE = {"cpu": 4096, "cuda": 262_144}  # bounds the joiner's activations; on a CPU they stay in its cache
# A frozen backbone's scores never change, so they are kept: so many bytes, or this share of a large GPU's memory.
KEPT_BYTES, KEPT_SHARE = 4 << 30, 0.25


class Cells(NamedTuple):
    """The scored cells of a batch, packed, so that padding costs nothing."""

    places: Tensor  # in the flattened [batch, target, source] lattice
    states: Tensor
    log_probs: Tensor  # of the target piece
    best: Tensor  # [cells, 2]
    lag: Tensor
    shortlist: Shortlist | None = None

    @property
    def nbytes(self) -> int:
        return sum(tensor.nbytes for tensor in (*self, *(self.shortlist or ())) if isinstance(tensor, Tensor))


class Lattice(NamedTuple):
    """The leading arguments of `mmsimt.lattice`'s functions."""

    token_log_probs: Tensor
    write_logits: Tensor
    source_lengths: Tensor
    target_lengths: Tensor
    log_prior: Tensor


class Towers(NamedTuple):
    """All that does not depend on the cell."""

    memory: Memory
    image: Memory
    query: Tensor


def run_towers(network: Network, batch: Batch) -> Towers:
    image = network.see(batch.regions, batch.region_counts)
    return Towers(network.encode(batch.source, image), image, network.query(batch.previous, None))


def score_cells(network: Network, towers: Towers, batch: Batch, config: LatticeConfig) -> Cells:
    """All cells, a band along the diagonal, or those that the posterior chooses."""
    (sentences, n), m = batch.target.shape, batch.visible.shape[1]
    device, lengths = batch.target.device, (batch.source_lengths, batch.target_lengths)
    if not config.band or config.band >= m:
        columns = torch.arange(m, device=device).expand(sentences, n, m)
    elif config.band_lead is not None:
        columns = band(*lengths, n, config.band, config.band_lead)
    else:
        columns = probes(*lengths, n)
    rows = torch.arange(n, device=device)[:, None]
    real = (columns < lengths[0][:, None, None]) & (rows < lengths[1][:, None, None])
    real &= columns != F.pad(columns[..., :-1], (1, 0), value=-1)
    cells = _score(network, towers, batch, config, (rows * m + columns).flatten(1), real.flatten(1))
    if not config.band or not PROBES < config.band < m or config.band_lead is not None:
        return cells
    further = config.band - PROBES
    known = spread(cells.log_probs.detach(), cells.places, (sentences, n, m))
    worth, places = worth_scoring(known, *lengths, log_prior(batch, config)).flatten(1).topk(further * n)
    wanted = (worth > 0) & prefix_mask(further * batch.target_lengths, further * n)
    return _joined(cells, _score(network, towers, batch, config, places, wanted))


def _score(
    network: Network, towers: Towers, batch: Batch, config: LatticeConfig, cells: Tensor, wanted: Tensor
) -> Cells:
    """`cells` are [batch, count] places in each sentence's flattened [target, source] lattice."""
    (sentences, n), m = batch.target.shape, batch.visible.shape[1]
    device = batch.target.device
    first_rows, queries = n * torch.arange(sentences, device=device)[:, None], towers.query.flatten(0, 1)
    stride = max(1, CELLS_AT_ONCE.get(device.type, 4096) // sentences)
    places, states = [], []
    for part, real in zip(cells.split(stride, dim=1), wanted.split(stride, dim=1), strict=True):
        query = F.embedding(first_rows + part // m, queries)
        joined = network.join(towers.memory, towers.image, query, batch.visible.gather(1, part % m))
        kept = real.flatten().nonzero()[:, 0]
        states.append(joined.flatten(0, 1).to(matmul_dtype(joined, joined)).index_select(0, kept))
        places.append((first_rows * m + part).flatten()[kept])
    packed, place = torch.cat(states), torch.cat(places)
    row = place // m  # in the flattened [batch, target]
    lag = place % m + 1 - batch.written.flatten()[row]
    if config.score == "agreement" or (network.fusion.candidates and towers.image):
        # An added fusion is judged by the translator's own view of the whole sentence, not by its own.
        judge = towers._replace(image={}) if network.fusion.added_later else towers
        whole = network.join(*judge, batch.visible[:, -1:].expand_as(batch.target)).flatten(0, 1)
        log_probs, shortlist = make_shortlist(network, towers.image, batch, packed, whole, row)
        return Cells(place, packed, log_probs, shortlist.log_probs[:, :2], lag, shortlist)
    weight, target = batch.output_layer(network.output_weight)
    return Cells(place, packed, *word_scores(network.readout(packed), weight, target.flatten()[row]), lag)


def _joined(first: Any, second: Any) -> Any:
    """Two `Cells`, or two of their parts, one after the other."""
    if isinstance(first, tuple):
        return first._make(map(_joined, first, second))  # type: ignore[attr-defined]
    return None if first is None else torch.cat([first, second])


def spread(values: Tensor, places: Tensor, shape: Sequence[int]) -> Tensor:
    """[batch, target, source]. A cell that is left at -inf is never written at, and is read through for free."""
    empty = torch.full(shape, -torch.inf, device=values.device, dtype=torch.promote_types(values.dtype, torch.float32))
    return empty.flatten().index_copy(0, places, values.to(empty.dtype)).view(shape)


def fill_lattice(network: Network, cells: Cells, batch: Batch, config: LatticeConfig) -> Lattice:
    return _fill(network, cells, batch, config)[0]


def _fill(network: Network, cells: Cells, batch: Batch, config: LatticeConfig) -> tuple[Lattice, Tensor]:
    """Also gives the loss of a word prior's gate."""
    write_logits = network.heads["action"](cells.states, cells.best, cells.lag)
    scores, gate_loss = cells.log_probs, cells.log_probs.new_zeros(())
    if cells.shortlist:
        verdict = cells.shortlist.judge(network.fusion, write_logits)
        scores = verdict.agreement if config.score == "agreement" else scores + verdict.gains
        write_logits, gate_loss = verdict.write_logits, verdict.gate_loss(cells.lag)
    shape = (*batch.target.shape, batch.visible.shape[1])
    words, writes = spread(scores, cells.places, shape), spread(write_logits, cells.places, shape)
    return Lattice(words, writes, batch.source_lengths, batch.target_lengths, log_prior(batch, config)), gate_loss


def log_prior(batch: Batch, config: LatticeConfig) -> Tensor:
    n, m = batch.target.shape[1], batch.visible.shape[1]
    source, target = batch.source_lengths, batch.target_lengths
    diagonal = torch.arange(1, n + 1, device=source.device) * (source / target)[:, None]
    above = torch.arange(1, m + 1, device=source.device) - diagonal[..., None]
    prior = -config.lag_cost * (above if config.score == "agreement" else above.clamp(min=0))
    if config.prior == "poisson":
        prior = prior + poisson_log_prior(source, target, config.rate, config.zeta, shape=(n, m))
    return prior


class LatticeObjective(Objective):
    trains_head = "action"
    needs_any_cell = True
    default_policy = "gsimt"

    def __init__(self, model: Model, config: TrainingConfig) -> None:
        super().__init__(model, config)
        self.lattice = config.lattice
        self.fixed_batches = self.lattice.frozen
        self._kept: dict[tuple[int, ...], Cells] = {}
        self._kept_bytes = 0

    @classmethod
    def freezes_translator(cls, config: TrainingConfig) -> bool:
        return config.lattice.frozen

    @classmethod
    def fits(cls, fusion: type[Fusion], config: TrainingConfig) -> bool:
        return config.lattice.frozen and issubclass(fusion, WordPrior)

    @classmethod
    def uses(cls, fusion: type[Fusion], config: TrainingConfig) -> bool:
        return config.lattice.frozen

    def forward(self, batch: Batch) -> Tensor:
        if self.lattice.frozen:
            return self._loss(self._frozen_cells(batch), batch)[0]
        towers = run_towers(self.network, batch)
        if self.lattice.gradient == "exact":
            return self._loss(score_cells(self.network, towers, batch, self.lattice), batch)[0]
        return self._sampled(towers, batch)

    def _loss(self, cells: Cells, batch: Batch) -> tuple[Tensor, Lattice]:
        lattice, gate_loss = _fill(self.network, cells, batch, self.lattice)
        return gate_loss - log_likelihood(*lattice, self.lattice.top_k).sum(), lattice

    def _sampled(self, towers: Towers, batch: Batch) -> Tensor:
        """The action head gets its exact gradient. The backbone gets that of one cell per row, drawn from the
        posterior, which is unbiased for the word scores.
        """
        self.network.eval()
        with torch.no_grad():
            cells = score_cells(self.network, towers, batch, self.lattice)
        torch.clear_autocast_cache()  # torch 2.10 would reuse the weights just cast, which carry no gradient
        self.network.train()
        loss, lattice = self._loss(cells, batch)
        with torch.no_grad():
            posterior = posteriors(*lattice, self.lattice.top_k)
            drawn = (posterior / torch.empty_like(posterior).exponential_()).argmax(2)
            # Cells that the posterior never visits would be forgotten, so some sentences follow a multi-path instead.
            rehearse = torch.rand(len(drawn), 1, device=drawn.device) < self.lattice.rehearsal
            drawn = torch.where(rehearse, multi_path_reads(batch, self.config) - 1, drawn)
        words = self.nll(lambda: self.network.join(*towers, batch.visible.gather(1, drawn)), batch)
        return loss + (words - words.detach())

    @torch.no_grad()
    def _frozen_cells(self, batch: Batch) -> Cells:
        if batch.pairs in self._kept:
            return self._kept[batch.pairs]
        self.network.train(self.lattice.noisy)
        cells = score_cells(self.network, run_towers(self.network, batch), batch, self.lattice)
        self._kept_bytes += cells.nbytes
        if self.config.epochs > 1 and _has_room(self._kept_bytes, cells.states.device):
            self._kept[batch.pairs] = cells
        return cells


def _has_room(kept: int, device: torch.device) -> bool:
    if kept <= KEPT_BYTES:
        return True
    return device.type == "cuda" and kept <= KEPT_SHARE * torch.cuda.get_device_properties(device).total_memory
