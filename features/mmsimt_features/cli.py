"""The `features` commands. Heavy libraries are imported inside them, so that `--help` is instant."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from mmsimt_features.errors import UserError

app = typer.Typer(help="Make and inspect files of image features.", no_args_is_help=True, add_completion=False)

Out = Annotated[Path, typer.Option(help="The HDF5 file to write, or to add to.", dir_okay=False)]


def run(commands: typer.Typer) -> None:
    """Runs a typer app. A user's mistake ends in one plain message and exit status 1."""
    try:
        # typer itself turns Ctrl-C into status 130, and a closed pipe into a quiet exit.
        commands()
    except (UserError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(1)


@app.command()
def extract(
    images: Annotated[Path, typer.Option(help="The folder of images.")],
    out: Out,
    lists: Annotated[
        list[Path] | None, typer.Option("--list", help="Image names, one a line. Repeatable. Default: every image.")
    ] = None,
    detector: Annotated[
        str, typer.Option(help="detr, detectron2, faster-rcnn, resnet or tiny; then optionally :MODEL and ,key=value.")
    ] = "detr",
    size: Annotated[int | None, typer.Option(help="The shorter side in pixels. Default: the detector's own.")] = None,
    regions: Annotated[int, typer.Option(help="The most regions to keep for an image.")] = 36,
    precision: Annotated[
        str | None, typer.Option(help="float32, bfloat16 or float16. Default: the device's fastest.")
    ] = None,
    device: Annotated[str | None, typer.Option(help="cpu, cuda or cuda:N. Default: a GPU if there is one.")] = None,
    batch_size: Annotated[int | None, typer.Option(min=1, help="Default: set by the image size and device.")] = None,
    shard_size: Annotated[int, typer.Option(min=1, help="Images between two saves.")] = 256,
) -> None:
    """Extract region features from images. Run it again to resume, or under torchrun to use several GPUs."""
    from mmsimt_features.extract import extract_features
    from mmsimt_features.names import read_names
    from mmsimt_features.team import torchrun_team

    names = [name for path in lists for name in read_names(path)] if lists else None
    with torchrun_team() as team:
        extract_features(images, out, names, detector, size, regions, device, precision, batch_size, shard_size, team)
