"""The GSiMT lattice: tensors in, tensors out. `likelihood.py` states the recurrence."""

from mmsimt.lattice.cells import switch_log_probs
from mmsimt.lattice.diagonal import band, poisson_log_prior, poisson_log_tail
from mmsimt.lattice.likelihood import best_path, log_likelihood, posteriors
from mmsimt.lattice.words import WordScores, weighted_nll, word_scores

__all__ = [
    "WordScores",
    "band",
    "best_path",
    "log_likelihood",
    "poisson_log_prior",
    "poisson_log_tail",
    "posteriors",
    "switch_log_probs",
    "weighted_nll",
    "word_scores",
]
