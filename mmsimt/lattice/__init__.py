"""The GSiMT lattice: tensors in, tensors out."""

from mmsimt.lattice.words import WordScores, weighted_nll, word_scores

__all__ = ["WordScores", "weighted_nll", "word_scores"]
