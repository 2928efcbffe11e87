"""A tar archive with an `.npz` or `.npy` file for each split, as the features of Multi30K are published."""

import logging
import shutil
import tarfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from mmsimt_common.errors import UserError
from mmsimt_features.importers.arrays import read_arrays
from mmsimt_features.names import read_names
from mmsimt_features.writer import Row

logger = logging.getLogger(__name__)


def list_for(features_name: str, lists: Path) -> Path:
    """`valid_obj36.npz` and `val-resnet50-avgpool.npy` both go with `val.txt`."""
    split = PurePosixPath(features_name).stem.partition("_obj")[0].partition("-")[0]
    return lists / f"{'val' if split == 'valid' else split}.txt"


def read_archive(path: Path, lists: Path, scratch: Path) -> Iterator[tuple[str, Row]]:
    """Each row with its layout's name. A member is unpacked to `scratch`, since a zip file is not read as a stream."""
    try:
        with tarfile.open(path) as archive:
            for member in archive:
                name = PurePosixPath(member.name).name
                content = archive.extractfile(member) if member.isfile() else None
                if content is None or not name.endswith((".npz", ".npy")) or name.startswith("."):
                    continue
                image_list = list_for(name, lists)
                if not image_list.exists():
                    logger.warning("Passing over %s: there is no %s", name, image_list)
                    continue
                with scratch.open("wb") as unpacked:
                    shutil.copyfileobj(content, unpacked)
                yield from read_arrays(scratch, read_names(image_list), name, f"{name} in {path}")
    except (tarfile.TarError, EOFError, OSError) as error:
        raise UserError(f"Cannot unpack {path}: {' '.join(str(error).split())}") from error
    finally:
        scratch.unlink(missing_ok=True)
