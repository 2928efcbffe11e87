"""`mmsimt features extract` for an environment, such as detectron2's, that lacks mmsimt's other dependencies."""

import sys
from pathlib import Path

import typer

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "features"))  # a checkout needs no install

from mmsimt_features.cli import extract, run

if __name__ == "__main__":
    app = typer.Typer(add_completion=False)
    app.command()(extract)
    run(app)
