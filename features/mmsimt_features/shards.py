"""A feature file under construction.

HDF5 does not survive a kill while it is open for writing. So work goes into small, closed feature files in
`OUT.shards/`, and the last step joins them, and whatever `OUT` already held, into `OUT`.
"""

import hashlib
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from mmsimt_common.errors import UserError
from mmsimt_common.progress import progress_bar
from mmsimt_features.record import DetectorRecord
from mmsimt_features.store import FeatureStore
from mmsimt_features.writer import Header, Row, write_store


class Shards:
    def __init__(self, out: Path) -> None:
        self.out = out
        self.folder = out.with_name(f"{out.name}.shards")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps a second command out. The lock dies with its process."""
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.folder / "lock").acquire(timeout=0)
        except Timeout:
            raise UserError(f"Another command is writing {self.out}") from None
        try:
            with lock:
                yield
        finally:
            if not self.paths():
                shutil.rmtree(self.folder, ignore_errors=True)

    def paths(self) -> list[Path]:
        return sorted(self.folder.glob("*.h5"))

    def stores(self) -> list[FeatureStore]:
        """All finished work."""
        return [FeatureStore(path) for path in [self.out, *self.paths()] if path.exists()]

    def require(self, detector: DetectorRecord) -> None:
        for store in self.stores():
            if store.detector != detector:
                holder = self.out if store.path == self.out.absolute() else self.folder
                raise UserError(
                    f"{holder} holds features with other settings: {store.detector.differences(detector)}. "
                    "Use the same settings, choose another --out, or delete it."
                )

    def add(self, header: Header, names: Sequence[str], rows: Iterable[Row]) -> None:
        digest = hashlib.sha256("\n".join(names).encode()).hexdigest()
        write_store(self.folder / f"{digest[:20]}.h5", header, len(names), rows)

    def join(self, order: Iterable[str]) -> None:
        """Rows come in the given order; rows that it does not name are kept after those."""
        paths, stores = self.paths(), self.stores()
        if not paths:
            return
        places = {name: (store, row) for store in stores for row, name in enumerate(store.ids)}
        names = [name for name in dict.fromkeys([*order, *places]) if name in places]
        last = stores[-1]
        header = Header(last.detector, max(store.max_regions for store in stores), last.classes, last.request)

        def read(name: str) -> Row:
            store, row = places[name]
            return Row(name, store.regions(row), store.image_file(row))

        if len(stores) == 1 and names == last.ids:
            paths[0].replace(self.out)
            return
        with progress_bar() as progress:
            rows = progress.track(map(read, names), total=len(names), description=f"Writing {self.out.name}")
            write_store(self.out, header, len(names), rows)
        self.discard()

    def discard(self) -> None:
        for path in self.paths():
            path.unlink()
