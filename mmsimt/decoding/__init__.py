"""The one incremental engine, and the translator and streams that drive it."""
