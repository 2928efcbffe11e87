"""A corpus in one file, as people download them: TSV, CSV, JSON Lines, Parquet or TMX."""

import csv
import gzip
import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from mmsimt_common.errors import UserError, missing_extra
from mmsimt_common.lines import clean, read_raw_lines
from mmsimt_features.names import IMAGE_SUFFIXES, file_name

ROWS_LOOKED_AT = 200  # for the header and the columns
SIDE_NAMES = (("source", "src"), ("target", "tgt", "trg"))
TMX_CODES = ("bpt", "ept", "it", "ph", "ut")  # hold another format's markup, not text

Record = dict[str, str]


def read_table(
    path: Path, languages: Sequence[str], columns: Sequence[str], pictures: bool
) -> Iterator[tuple[str, ...]]:
    """Source, target and picture name. Without `columns`, they are found by their names."""
    kind = next((suffix for suffix in reversed(path.suffixes) if suffix != ".gz"), "").lower()
    readers: dict[str, Callable[[], Iterator[Record]]] = {
        **dict.fromkeys((".tsv", ".txt", ".csv"), lambda: _with_header(path, _cells(path, kind), languages, columns)),
        **dict.fromkeys((".jsonl", ".ndjson", ".json"), lambda: _json_lines(path)),
        ".parquet": lambda: _parquet(path),
        ".tmx": lambda: _tmx(path),
    }
    if kind not in readers:
        raise UserError(f"{path}: a corpus in one file must end in {', '.join(readers)}. Or give two files.")
    records = readers[kind]()
    first = list(itertools.islice(records, ROWS_LOOKED_AT))
    chosen = _choose(path, first, languages, columns, pictures)
    for record in itertools.chain(first, records):
        source, target, picture = (clean(record.get(name, "")) for name in chosen)
        yield source, target, picture


def _choose(
    path: Path, first: list[Record], languages: Sequence[str], columns: Sequence[str], pictures: bool
) -> list[str]:
    """The names of the three columns. The last is empty where there are no pictures."""
    names = list(dict.fromkeys(name for record in first for name in record))
    if not names:
        raise UserError(f"{path} holds no sentences")
    advice = f"Name them with --columns SOURCE,TARGET{',PICTURE' * pictures}. Its columns: {', '.join(names)}"
    if columns:
        found = [
            _by_name(names, [wanted]) or (names[int(wanted) - 1 : int(wanted)] if wanted.isdecimal() else [])
            for wanted in columns
        ]
    else:
        found = [_by_name(names, [code, *others]) for code, others in zip(languages, SIDE_NAMES, strict=True)]
    files = [name for name in names if all(_is_picture(record.get(name, "")) for record in first if record.get(name))]
    if not columns and (texts := [name for name in names if name not in files]) == ["1", "2"]:
        found = [[name] for name in texts]
    found += [files] if pictures and len(found) == 2 else []
    if any(len(each) != 1 for each in found) or len({each[0] for each in found}) < len(found):
        raise UserError(f"{path}: cannot tell which columns hold {' and '.join(columns or languages)}. {advice}")
    return [*(each[0] for each in found), ""][:3]


def _by_name(names: Iterable[str], wanted: Sequence[str]) -> list[str]:
    """`en` finds `en`, or else `translation.en`, `EN-us` or `text_en`."""
    names = list(names)
    for word in map(str.lower, wanted):
        exact = [name for name in names if name.lower() == word]
        pattern = rf"(.*[._ ])?{re.escape(word)}([-_][a-z]{{2,4}})?".replace(r"\-", "[-_]")
        if found := exact or [name for name in names if re.fullmatch(pattern, name.lower())]:
            return found
    return []


def _is_picture(text: str) -> bool:
    return file_name(text).lower().endswith(tuple(IMAGE_SUFFIXES))


def _cells(path: Path, kind: str) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not blank, with its line."""
    start = list(itertools.islice(filter(str.strip, read_raw_lines(path)), ROWS_LOOKED_AT))
    delimiters = ",;\t" if kind == ".csv" else "\t"
    delimiter = max(delimiters, key=lambda each: _evenness(start, each))
    # A quotation mark in a TSV is text, unless a spreadsheet wrote it.
    quoted = kind == ".csv" or all(line.startswith('"') for line in start)
    lines = (line.replace("\r", " ") + "\n" for line in read_raw_lines(path))
    reader = csv.reader(
        lines, delimiter=delimiter, quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE, strict=True
    )
    try:
        for row in reader:
            if any(map(str.strip, row)):
                yield reader.line_num, row if quoted else list(map(_unquote, row))
    except csv.Error as error:
        raise UserError(f"{path}, line {reader.line_num}: {error}") from None


def _evenness(lines: list[str], delimiter: str) -> int:
    """How many lines have the commonest number of columns, if that is above one."""
    counts = []
    with suppress(csv.Error):  # the reading proper reports it, with its line
        for row in csv.reader((line.replace("\r", " ") for line in lines), delimiter=delimiter):
            counts.append(len(row))
    return max((counts.count(count) for count in set(counts) if count > 1), default=0)


def _unquote(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if re.fullmatch(r'"[^"]*(""[^"]*)+"', cell) else cell


def _with_header(
    path: Path, rows: Iterator[tuple[int, list[str]]], languages: Sequence[str], columns: Sequence[str]
) -> Iterator[Record]:
    """Without a header, the columns are named 1, 2 and so on."""
    first = list(itertools.islice(rows, ROWS_LOOKED_AT))
    filled = [[clean(cell) for cell in row if cell.strip()] for _, row in first]
    top = next((place for place, cells in enumerate(filled) if len(cells) > 1), 0)  # a title has one cell
    header = [clean(cell) for cell in first[top][1]] if first else []
    named = [name for name in columns if not name.isdecimal()] or [*languages, *itertools.chain(*SIDE_NAMES)]
    lengths = sorted(len(max(cells, key=len)) for cells in filled[top + 1 :])
    brief = all(re.fullmatch(r"[\w()/ -]{0,24}", cell) and cell.count(" ") < 2 for cell in header)
    if any(_by_name(header, [name]) for name in named) and (brief or columns):
        first = first[top + 1 :]
    elif brief and lengths and lengths[len(lengths) // 2] > 2 * max(map(len, header)):
        first = first[top + 1 :]  # a header, whose names have to be given
    else:
        first = first[top:]
        header = [str(number) for number in range(1, len(header) + 1)]
    for line, row in itertools.chain(first, rows):
        if any(map(str.strip, row[len(header) :])):
            raise UserError(f"{path}, line {line}: {len(row)} columns, where the first row has {len(header)}")
        if len(row) < len(header) and row[-1].startswith('"') and row[-1].count('"') % 2:
            raise UserError(f"{path}, line {line}: a quoted cell goes on in the next line. Save the table as CSV.")
        yield {name: cell for name, cell in zip(header, row, strict=False) if name and cell.strip()}


def _json_lines(path: Path) -> Iterator[Record]:
    for number, line in enumerate(read_raw_lines(path), 1):
        try:
            if line.strip():
                yield _flatten(json.loads(line))
        except (ValueError, AttributeError, RecursionError):
            raise UserError(
                f"{path}, line {number}: not a JSON object. JSON Lines has a whole one on each line."
            ) from None


def _flatten(record: dict[str, Any], prefix: str = "") -> Record:
    flat: Record = {}
    for key, value in record.items():
        if isinstance(value, dict):
            flat |= _flatten(value, f"{prefix}{key}.")
        elif isinstance(value, str | int | float):
            flat[prefix + key] = str(value).replace("\0", "").encode().decode()  # refuses half a surrogate pair
    return flat


def _parquet(path: Path) -> Iterator[Record]:
    try:
        import pyarrow.parquet
    except ImportError:
        raise missing_extra(f"Reading {path}", "parquet") from None
    try:
        for batch in pyarrow.parquet.ParquetFile(path).iter_batches(1024):
            yield from map(_flatten, batch.to_pylist())
    except pyarrow.ArrowException as error:
        raise UserError(f"{path} is not a whole Parquet file: {error}") from None


def _tmx(path: Path) -> Iterator[Record]:
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            for _, unit in ElementTree.iterparse(file):
                if _tag(unit) == "tu":
                    yield {_language(each): _text(each) for each in unit if _tag(each) == "tuv"}
                    unit.clear()
    except (ElementTree.ParseError, EOFError) as error:
        raise UserError(f"{path} is not a whole TMX file: {error}") from None


def _tag(element: ElementTree.Element) -> str:
    return element.tag.rpartition("}")[2]


def _language(variant: ElementTree.Element) -> str:
    return variant.get("{http://www.w3.org/XML/1998/namespace}lang") or variant.get("lang", "")


def _text(element: ElementTree.Element) -> str:
    if _tag(element) == "tuv":
        return "".join(_text(child) for child in element if _tag(child) == "seg")
    inner = (("" if _tag(child) in TMX_CODES else _text(child)) + (child.tail or "") for child in element)
    return (element.text or "") + "".join(inner)
