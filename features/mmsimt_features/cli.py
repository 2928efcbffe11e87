"""The `features` commands. Heavy libraries are imported inside them, so that `--help` is instant."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from mmsimt_common.errors import UserError

app = typer.Typer(help="Make and inspect files of image features.", no_args_is_help=True, add_completion=False)

Out = Annotated[Path, typer.Option(help="The HDF5 file to write, or to add to.", dir_okay=False)]


def run(commands: typer.Typer) -> None:
    """Runs a typer app. A user's mistake ends in one plain message and exit status 1."""
    try:
        try:
            commands()  # typer itself turns Ctrl-C into status 130
        finally:
            sys.stdout.flush()
    except BrokenPipeError:  # as in `| head`. Python flushes once more at exit, and would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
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
        str,
        typer.Option(
            help="siglip, clip, dinov2, detr, detectron2, faster-rcnn, resnet or tiny, or a plug-in; "
            "then optionally :MODEL and ,key=value."
        ),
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
    from mmsimt_common.processes import torchrun_team
    from mmsimt_features.extract import extract_features
    from mmsimt_features.names import read_names

    names = [name for path in lists for name in read_names(path)] if lists else None
    with torchrun_team() as team:
        extract_features(images, out, names, detector, size, regions, device, precision, batch_size, shard_size, team)


@app.command("import")
def import_(
    source: Annotated[
        Path, typer.Argument(metavar="FILE", help="An .npz, .npy or .tsv file, or a .tar of .npz files.")
    ],
    out: Out,
    image_list: Annotated[
        Path | None, typer.Option("--list", help="The split's image list, or a folder with a list for each split.")
    ] = None,
) -> None:
    """Convert published features. Import further splits into the same file to add them."""
    from mmsimt_features.importers import import_features

    import_features(source, out, image_list)


@app.command()
def info(
    file: Annotated[Path, typer.Argument(metavar="FILE.h5")],
    as_json: Annotated[bool, typer.Option("--json", help="Print the summary as JSON.")] = False,
    names: Annotated[
        list[str] | None, typer.Option("--draw", help="An image to draw with its boxes. Repeatable.")
    ] = None,
    images: Annotated[Path | None, typer.Option(help="The folder of images, for --draw.")] = None,
    out: Annotated[Path, typer.Option(help="Where --draw writes.")] = Path("regions.png"),
    top: Annotated[int, typer.Option(min=1, help="How many regions to draw on each image.")] = 6,
) -> None:
    """Summarise a feature file, and draw chosen images with their boxes and labels."""
    import json

    import yaml

    from mmsimt_features.info import draw, summarise
    from mmsimt_features.store import FeatureStore

    store = FeatureStore(file)
    summary = summarise(store)
    if names:
        if images is None:
            raise UserError("--draw needs --images, the folder that the images are in")
        draw(store, images, names, out, top)
        summary["drawn"] = str(out)
    print(json.dumps(summary) if as_json else yaml.safe_dump(summary, sort_keys=False, allow_unicode=True).rstrip())
