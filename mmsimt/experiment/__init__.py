"""A whole experiment from one config: data, features, every system, scores and the report."""
