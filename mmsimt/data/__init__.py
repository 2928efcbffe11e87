"""Text, subwords, corpora and batches."""
