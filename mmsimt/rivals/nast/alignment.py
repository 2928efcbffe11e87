"""Sums and maxima over the ways in which slots collapse to a target: repeats are merged, then blanks dropped.

Scores are [batch, slots, pieces], and `target` [batch, target pieces], without an end. The blank is piece 0.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from mmsimt.lattice import weighted_nll
from mmsimt.models.layers import prefix_mask

BLANK = 0


def ctc_nll(states: Tensor, weight: Tensor, target: Tensor, slots: Tensor, lengths: Tensor) -> Tensor:
    """The CTC loss of the logits `states @ weight.T`, summed over the sentences that fit their slots.

    It runs over each sentence's own pieces, so no slots x vocabulary tensor is kept. The blank's probability among
    those pieces and among all then gives the ratio of the two normalisers.
    """
    own = (states @ F.embedding(F.pad(target, (1, 0), value=BLANK), weight).mT).float().log_softmax(2)
    columns = (target[:, :, None] == target[:, None]).int().argmax(2) + 1  # equal pieces share the first one's
    among_own = F.ctc_loss(own.transpose(0, 1), columns, slots, lengths, BLANK, "sum", zero_infinity=True)
    repeats = ((target[:, 1:] == target[:, :-1]) & prefix_mask(lengths - 1, target.shape[1] - 1)).sum(1)
    counted = prefix_mask(slots * (lengths + repeats <= slots), states.shape[1]).float()
    blanks = target.new_full((counted.numel(),), BLANK)
    among_all = weighted_nll(states.flatten(0, 1), weight, blanks, counted.flatten())
    return among_own + (own[..., BLANK] * counted).sum() + among_all


def best_alignment(logits: Tensor, target: Tensor, slots: Tensor, lengths: Tensor) -> Tensor:
    """[batch, slots]: the likeliest filling that collapses to the target. It means nothing where there is none."""
    labels = F.pad(torch.stack([torch.full_like(target, BLANK), target], dim=2).flatten(1), (0, 1), value=BLANK)
    emissions = logits.gather(2, labels[:, None].expand(-1, logits.shape[1], -1)).float().unbind(1)
    no_jump = labels == F.pad(labels, (2, 0), value=BLANK)[:, :-2]  # over a blank, which only parts equal pieces
    scores, moves = emissions[0].clone(), []
    scores[:, 2:] = -torch.inf
    for slot, emitted in enumerate(emissions[1:], 1):
        padded, going = F.pad(scores, (2, 0), value=-torch.inf), (slot < slots)[:, None]
        best, move = torch.stack([scores, padded[:, 1:-1], padded[:, :-2].masked_fill(no_jump, -torch.inf)]).max(0)
        scores = torch.where(going, best + emitted, scores)
        moves.append(move * going)
    ends = torch.stack([2 * lengths, (2 * lengths - 1).clamp(min=0)], dim=1)
    places = [ends.gather(1, scores.gather(1, ends).argmax(1, keepdim=True))]
    for move in reversed(moves):
        places.append(places[-1] - move.gather(1, places[-1]))
    return labels.gather(1, torch.cat(places[::-1], dim=1))


def bigram_overlap(log_probs: Tensor, target: Tensor, slots: Tensor, lengths: Tensor) -> Tensor:
    """The batch's F-score of bigrams, from their expected counts in the collapsed output (Shao and Feng 2022)."""
    count = log_probs.shape[1]
    probs = log_probs.exp() * prefix_mask(slots, count)[..., None]
    new = probs[..., 1:] * (1 - F.pad(probs[:, :-1, 1:], (0, 0, 1, 0)))
    blanks = log_probs[..., BLANK].cumsum(1)
    between = F.pad(blanks[:, :-1], (1, 0))[:, None, :] - blanks[:, :, None]  # [batch, earlier slot, later slot]
    later = torch.ones(count, count, dtype=torch.bool, device=target.device).triu(1)
    own = probs.gather(2, target[:, None].expand(-1, count, -1)).mT
    first, second = own[:, :-1], own[:, 1:]
    expected = ((first @ between.masked_fill(~later, -torch.inf).exp()) * second).sum(2)
    expected = expected - (target[:, :-1] == target[:, 1:]) * (first[..., :-1] * second[..., 1:]).sum(2)
    real, codes = prefix_mask(lengths - 1, target.shape[1] - 1), target[:, :-1] * log_probs.shape[2] + target[:, 1:]
    wanted = ((codes[:, :, None] == codes[:, None, :]) & real[:, None]).sum(2).clamp(min=1)
    matches = (torch.minimum(expected, wanted) / wanted * real).sum()  # a repeated bigram counts once in all
    return 2 * matches / (lengths.sum() + new.sum() - 2 * len(target)).clamp(min=1)
