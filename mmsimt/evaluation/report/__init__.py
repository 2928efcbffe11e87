"""From stored results to tables, plots and a page."""
