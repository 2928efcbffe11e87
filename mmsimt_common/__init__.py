"""What the translator and the feature extractor both need. It imports neither."""
