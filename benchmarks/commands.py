"""Times the commands as a user runs them, start-up included, at a usual size and at ten times that."""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont
from tabulate import tabulate

from mmsimt_common.lines import read_lines

API = "import sys; from mmsimt import Translator; Translator.load(sys.argv[1]).translate(open(sys.argv[2]))"


def measure(*arguments: object, fails: bool = False) -> str:
    command = [sys.executable, *map(str, arguments if arguments[0] == "-c" else ("-m", "mmsimt", *arguments))]
    with tempfile.TemporaryFile() as errors:
        child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=errors)
        _, status, usage = os.wait4(child.pid, 0)
        if bool(status) != fails:
            errors.seek(0)
            raise SystemExit(f"{command}: {errors.read().decode()}")
    return f"{usage.ru_utime + usage.ru_stime:.1f} s, {usage.ru_maxrss // 1024:,} MB"


def cut(path: Path, lines: int, folder: Path, name: str) -> Path:
    (folder / name).write_text(
        "".join(f"{line}\n" for line in itertools.islice(itertools.cycle(read_lines(path)), lines))
    )
    return folder / name


def at_size(options: argparse.Namespace, lines: int, folder: Path) -> dict[str, str]:
    model = options.model
    source, reference = cut(options.source, lines, folder, "in"), cut(options.reference, lines, folder, "reference")
    corpus = cut(options.source, 29 * lines, folder, "left"), cut(options.reference, 29 * lines, folder, "right")
    files = "--source", source, "--reference", reference
    rows = {
        "`translate`": measure("translate", model, "--input", source),
        "`Translator.translate`": measure("-c", API, model, source),
        "`translate`, beam 4": measure("translate", model, "--input", source, "--policy", "consecutive:beam=4"),
        "`evaluate --out`, 2 settings": measure("evaluate", model, *files, "--policy", "wait-k:k=2/4", "--out", folder),
    }
    log, pairs = next(folder.glob("results/*.log")), folder / "pairs"
    pairs.mkdir()
    for path, name in ((source, "src.en"), (reference, "correct.de"), (source, "incorrect.de")):
        cut(path, lines, pairs, name)
    metrics = "--metric", "meteor", "--metric", "anticipation"
    return rows | {
        "`translate --precision int8`": measure("translate", model, "--input", source, "--precision", "int8"),
        "`contrast`": measure("contrast", model, pairs),
        "`score`": measure("score", log),
        "`score`, with METEOR and anticipation": measure("score", log, *metrics),
        "`report`": measure("report", folder, "--out", folder / "report"),
        "`data split`, 29 times the lines": measure("data", "split", *corpus, "--pair", "a-b", "--out", folder / "own"),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="For En-De.")
    parser.add_argument("--source", type=Path, required=True)
    parser.add_argument("--reference", type=Path, required=True)
    parser.add_argument("--lines", type=int, default=1000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        one = cut(options.source, 1, folder, "one")
        measure("translate", options.model, "--input", one, "--precision", "int8")  # stores the graphs
        sign = Image.new("RGB", (1200, 900), "white")
        ImageDraw.Draw(sign).text((40, 40), "A dog runs.\n\n" * 8, "black", ImageFont.load_default(48))
        sign.save(folder / "sign.png")
        drawing = "--text-in", folder / "sign.png", "--out", folder / "drawn.png"
        fixed = {
            "`--help`": measure("--help"),
            "A config error": measure("run", "configs/demo.yaml", "model.widht=3", "--out", folder, fails=True),
            "`translate`, one line": measure("translate", options.model, "--input", one),
            "`inspect`": measure("inspect", options.model, "--source", one.read_text(), "--out", folder / "a.png"),
            "`translate --text-in --out`, 8 lines": measure("translate", options.model, *drawing),
            "`export`": measure("export", options.model, "--out", folder / "model"),
        }
        print(tabulate(fixed.items(), ["Command", "CPU time, peak memory"], "github"), flush=True)
        sizes = options.lines, 10 * options.lines
        usual, large = (at_size(options, lines, Path(tempfile.mkdtemp(dir=folder))) for lines in sizes)
        rows = [(command, usual[command], large[command]) for command in usual]
        print("", tabulate(rows, ["Command", *(f"{lines:,} lines" for lines in sizes)], "github"), sep="\n")


if __name__ == "__main__":
    main()
