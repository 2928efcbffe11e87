"""Puts a report into its folder, in place of the last one and of nothing else."""

import json
import re
from pathlib import Path

from mmsimt_common.errors import UserError
from mmsimt_common.files import checksum, replacing, write_text

MANIFEST = ".mmsimt-report.json"  # each file's name, with its checksums: two while a report is being replaced

_TABLES = "main|points|at-lag|gains|images|published|overview|costs"
_NAMES = rf"({_TABLES})(-\d+-.*)?\.(tex|csv)|curves(-\d+-.*)?\.(png|pdf)|report\.(md|html)"
# How each kind of file began in release 0.1.0, which wrote no manifest.
_BEGINNINGS = {
    ".tex": rb"% Needs \\usepackage\{booktabs,graphicx\}\n",
    ".csv": rb"(system,(policy|AL_hyp|setting)|comparison,system|pair,test_set),",
    ".md": rb"# Results\n.*!\[BLEU against lag\]\(curves",
    ".html": rb"\s*<!doctype html>.*<title>Simultaneous translation results</title>",
    ".png": rb"\x89PNG.*Matplotlib",
    ".pdf": rb"%PDF.*Matplotlib",
}


def check_folder(out: Path, names: tuple[str, ...] = ("report.md", "report.html", "main.tex", "main.csv")) -> None:
    ours = _own_files(out)
    if foreign := [name for name in names if (out / name).exists() and name not in ours]:
        raise UserError(
            f"{out} holds {', '.join(sorted(foreign))}, which the report would replace but did not write, or which "
            "has been edited since. Move it, or give another --out."
        )


def publish(staging: Path, out: Path) -> None:
    """Copies the files of `staging` into `out`, and deletes those that an earlier report left there."""
    new = {path.name: checksum(path) for path in staging.iterdir()}
    check_folder(out, tuple(new))
    old = _own_files(out)
    write_text(out / MANIFEST, json.dumps({name: [old.get(name), new.get(name)] for name in old | new}))
    for name in new:
        with replacing(out / name) as partial:
            partial.write_bytes((staging / name).read_bytes())
    for name in old.keys() - new.keys():
        (out / name).unlink()
    write_text(out / MANIFEST, json.dumps({name: [value] for name, value in new.items()}))


def _own_files(out: Path) -> dict[str, str]:
    """Those that a report wrote and nobody has changed, with their checksums."""
    paths = [path for path in out.glob("*") if re.fullmatch(_NAMES, path.name) and path.is_file()]
    if not (out / MANIFEST).exists():
        early = [path for path in paths if re.match(_BEGINNINGS[path.suffix], path.read_bytes(), re.DOTALL)]
        is_report = any(path.suffix in (".html", ".md") for path in early)
        return {path.name: checksum(path) for path in early if is_report}
    try:
        listed = json.loads((out / MANIFEST).read_bytes())
        return {path.name: checksum(path) for path in paths if checksum(path) in listed.get(path.name, ())}
    except (ValueError, AttributeError, TypeError):
        raise UserError(f"{out / MANIFEST} is damaged. Delete it.") from None
