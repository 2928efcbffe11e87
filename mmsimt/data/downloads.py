"""Downloading the benchmark corpora, once.

MMSIMT_CACHE moves the default folder. MMSIMT_MIRROR takes the place of a corpus's base URL.
"""

import os
import shutil
import tarfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import pooch
from filelock import FileLock

from mmsimt_common.errors import UserError, unknown
from mmsimt_common.files import cache_folder, replacing
from mmsimt_common.lines import decode_lines, sgml_segments


@dataclass(frozen=True)
class Archive:
    path: str  # under the base URL
    checksum: str
    members: dict[str, str]  # name in the archive -> name in the corpus folder


def _both_languages(stem: str) -> dict[str, str]:
    return {f"{stem}.{language}": f"{PurePosixPath(stem).name}.{language}" for language in ("de", "en")}


BASE_URLS = {
    "multi30k": "https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1",
    "wmt15": "https://www.statmt.org",
}
MULTI30K_CHECKSUMS = Path(__file__).with_name("multi30k.sha256")
# The small archives come first, so that a wrong address or folder shows at once.
WMT15_ARCHIVES = (
    Archive(
        "wmt13/test.tgz",
        "md5:48eca5d02f637af44e85186847141f67",
        {"test/newstest2013-src.de.sgm": "newstest2013.de", "test/newstest2013-src.en.sgm": "newstest2013.en"},
    ),
    Archive(
        "wmt15/test.tgz",
        "md5:67e3beca15e69fe3d36de149da0a96df",
        {
            "test/newstest2015-deen-src.de.sgm": "newstest2015.de",
            "test/newstest2015-deen-ref.en.sgm": "newstest2015.en",
        },
    ),
    Archive(
        "wmt15/training-parallel-nc-v10.tgz",
        "sha256:11e053e7ea29e87e69a1ad05e61cb559820947ecec144ea8c1d6cf05017c9602",
        _both_languages("news-commentary-v10.de-en"),
    ),
    Archive(
        "wmt13/training-parallel-europarl-v7.tgz",
        "sha256:0224c7c710c8a063dfd893b0cc0830202d61f4c75c17eb8e31836103d27d96e7",
        _both_languages("training/europarl-v7.de-en"),
    ),
    Archive(
        "wmt13/training-parallel-commoncrawl.tgz",
        "sha256:c7a74e2ea01ac6c920123108627e35278d4ccb5701e15428ffa34de86fa3a9e5",
        _both_languages("commoncrawl.de-en"),
    ),
)


def fetch(name: str, out: Path | None = None, files: Iterable[str] | None = None) -> Path:
    """The folder of a corpus, after downloading what it lacks: all of it, or only `files` (relative paths)."""
    if name not in BASE_URLS:
        raise unknown("corpus", name, BASE_URLS)
    folder = out or cache_folder() / name
    base_url = (os.environ.get("MMSIMT_MIRROR") or BASE_URLS[name]).rstrip("/")
    if name == "multi30k":
        checksums = {path: checksum for checksum, path in map(str.split, MULTI30K_CHECKSUMS.read_text().splitlines())}
        for path in _chosen(name, list(checksums), files):
            _download(f"{base_url}/{path}", checksums[path], folder / path)
    else:
        wanted = _chosen(name, [file for archive in WMT15_ARCHIVES for file in archive.members.values()], files)
        for archive in WMT15_ARCHIVES:
            # Only whole files of a checked archive get their final name, so gigabytes need not be read again.
            if any(file in wanted for file in _missing(archive, folder).values()):
                _install(archive, f"{base_url}/{archive.path}", folder)
    return folder


def _chosen(corpus: str, valid: list[str], files: Iterable[str] | None) -> list[str]:
    chosen = valid if files is None else list(files)
    for file in chosen:
        if file not in valid:
            raise unknown(f"{corpus} file", file, valid)
    return chosen


def _download(url: str, checksum: str, target: Path) -> None:
    """Does nothing if `target` already has this checksum."""
    cache = pooch.Pooch(target.parent, "", {target.name: checksum}, urls={target.name: url}, retry_if_failed=2)
    try:
        cache.fetch(target.name, downloader=pooch.HTTPDownloader(progressbar=True, chunk_size=1 << 16))
    except (OSError, ValueError) as error:  # network errors are OSErrors; a wrong checksum is a ValueError
        raise UserError(f"Cannot download {url} to {target}: {error}") from error


def _missing(archive: Archive, folder: Path) -> dict[str, str]:
    return {member: file for member, file in archive.members.items() if not (folder / file).is_file()}


def _install(archive: Archive, url: str, folder: Path) -> None:
    """Downloads an archive, unpacks the files that the folder lacks, and deletes it."""
    scratch = folder / ".downloads"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".lock"):  # the jobs of a cluster all start at once
            if missing := _missing(archive, folder):
                _download(url, archive.checksum, scratch / archive.path)
                if absent := _unpack(scratch / archive.path, missing, folder):
                    raise UserError(f"The archive {url} has no file {', '.join(absent)}")
                shutil.rmtree(scratch)
    except (OSError, tarfile.TarError) as error:
        raise UserError(
            f"Cannot unpack {', '.join(archive.members.values())} from {url} to {folder}: {error}"
        ) from error


def _unpack(path: Path, members: dict[str, str], folder: Path) -> list[str]:
    """Writes the members under our names for them, never the archive's. Returns those that were not found."""
    left = dict(members)
    pooch.get_logger().info("Unpacking %s.", ", ".join(left.values()))
    with tarfile.open(path, "r|gz") as tar:
        for member in tar:
            name = member.name.removeprefix("./")
            if name in left and member.isfile() and (source := tar.extractfile(member)):
                with replacing(folder / left.pop(name)) as partial, partial.open("wb") as target:
                    if name.endswith(".sgm"):
                        target.writelines(f"{line}\n".encode() for line in sgml_segments(decode_lines(source, name)))
                    else:
                        shutil.copyfileobj(source, target)
            if not left:
                break
    return list(left)
