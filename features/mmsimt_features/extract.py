"""A folder of images in, a feature file out."""

import hashlib
import os
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext
from itertools import islice
from pathlib import Path

import numpy as np

from mmsimt_common.errors import UserError
from mmsimt_common.processes import ALONE, Team
from mmsimt_common.progress import progress_bar
from mmsimt_features.detectors import DEFAULT_DETECTOR, Detector, Spec, load_detector
from mmsimt_features.images import open_image
from mmsimt_features.names import locate_images
from mmsimt_features.shards import Shards
from mmsimt_features.store import FeatureStore, ImageFile
from mmsimt_features.writer import Header, Row

DECODE_AHEAD = 32


def extract_features(
    images: Path,
    out: Path,
    names: Sequence[str] | None = None,
    detector: str = DEFAULT_DETECTOR,
    size: int | None = None,
    regions: int = 36,
    device: str | None = None,
    precision: str | None = None,
    batch_size: int | None = None,
    shard_size: int = 256,
    team: Team = ALONE,
    refresh: bool = False,
) -> None:
    """Adds to `out` the named images, or all in the folder, that it does not hold yet.

    An image that has changed since is refused or, with `refresh`, extracted again. Unreadable images raise a
    UserError that names them, after all the others have been written.
    """
    files = locate_images(images, names)
    if not files:
        raise UserError(f"There are no images to extract in {images}")
    shards = Shards(out)
    request = _request(detector, size, regions, precision)
    leader = team.leads
    if out.exists() and not shards.folder.exists():
        store = FeatureStore(out)
        # No lock is taken and no detector loaded, so this is quick and works in a read-only folder.
        complete = store.request == request and not _missing(files, [store], refresh)
    else:
        complete = False
    if not team.gather([] if complete else ["work is left"]):
        return
    with shards.locked() if leader else nullcontext():
        model = load_detector(detector, size, regions, precision, device)
        shards.require(model.record)
        missing = _missing(files, shards.stores(), refresh)
        team.wait()
        # Shards are cut from the whole list, so a resumed run forms the same batches as an unbroken one.
        order = list(files)
        cuts = (order[start : start + shard_size] for start in range(0, len(order), shard_size))
        jobs = [{name: files[name] for name in cut if name in missing} for cut in cuts]
        jobs = [job for job in jobs if job]
        header = Header(model.record, model.max_regions, model.classes, request)
        own_jobs = jobs[team.rank :: team.size]
        failures = team.gather(write_shards(own_jobs, model, shards, header, batch_size, quiet=not leader))
        if leader:
            shards.join(order)
    team.wait()
    if failures and leader:
        kept = f"The other {len(files) - len(failures):,} are in {out}. " if len(failures) < len(files) else ""
        summary = f"{len(failures):,} of {len(files):,} images could not be read. {kept}"
        raise UserError("\n".join([*failures, f"{summary}Run the command again to add the ones that you repair."]))


def _request(detector: str, size: int | None, regions: int, precision: str | None) -> str:
    """Changes with the options, and with any local file that the detector is loaded from."""
    stamps = [(path.stat().st_size, path.stat().st_mtime_ns) for path in Spec.parse(detector).local_files()]
    return hashlib.sha256(repr((detector, size, regions, precision, stamps)).encode()).hexdigest()


def _missing(files: dict[str, Path], stores: list[FeatureStore], refresh: bool) -> set[str]:
    newest = {name: (store, row) for store in stores for row, name in enumerate(store.ids) if name in files}
    held = {name: store.image_file(row) for name, (store, row) in newest.items() if files[name].exists()}
    # A row without a checksum cannot be told from a changed one, so `refresh` makes it again.
    changed = [
        name for name, then in held.items() if _has_changed(files[name], then) or (refresh and not then.checksum)
    ]
    if changed and not refresh:
        holder = newest[changed[0]][0].path
        raise UserError(
            f"{files[changed[0]]} is not the image that {holder} holds under that name. Choose another --out."
        )
    return files.keys() - newest.keys() | set(changed)


def _has_changed(path: Path, then: ImageFile) -> bool:
    if then.size not in (0, path.stat().st_size):
        return True
    return bool(then.checksum) and ImageFile.of(path) != then


def write_shards(
    jobs: list[dict[str, Path]], model: Detector, shards: Shards, header: Header, batch_size: int | None, quiet: bool
) -> list[str]:
    """Writes one shard for each job, and returns a message for each unreadable image."""
    failures: list[str] = []
    paths = [path for job in jobs for path in job.values()]
    with progress_bar(disable=quiet) as progress, closing(_decode(paths, model)) as decoded:
        task = progress.add_task("Extracting", total=len(paths))

        def readable(job: dict[str, Path]) -> Iterator[tuple[str, np.ndarray]]:
            for name, pixels in zip(job, islice(decoded, len(job)), strict=True):
                if isinstance(pixels, UserError):
                    failures.append(str(pixels))
                    progress.advance(task)
                else:
                    yield name, pixels

        for job in jobs:
            rows = {}
            for name, regions in model.detect_prepared(readable(job), batch_size):
                rows[name] = Row(name, regions, ImageFile.of(job[name]))
                progress.advance(task)
            if names := [name for name in job if name in rows]:
                shards.add(header, names, (rows[name] for name in names))
    return failures


def _decode(paths: list[Path], model: Detector) -> Generator[np.ndarray | UserError, None, None]:
    """Decodes and resizes ahead of the network. Threads do: Pillow frees the GIL, and a kill leaves no orphans."""

    def prepare(path: Path) -> np.ndarray | UserError:
        try:
            return model.prepare(open_image(path))
        except UserError as error:
            return error

    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        futures = (pool.submit(prepare, path) for path in paths)
        ahead = deque(islice(futures, DECODE_AHEAD))
        while ahead:
            ahead.extend(islice(futures, 1))
            yield ahead.popleft().result()
