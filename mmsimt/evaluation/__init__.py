"""Quality, latency, significance, tables and plots."""
