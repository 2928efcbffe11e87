"""A table as terminal text, Markdown, LaTeX and CSV. In each, what users wrote stays text."""

import re
from dataclasses import dataclass
from typing import Any

import pandas as pd
from rich.cells import cell_len

Cell = str | tuple[str, ...]  # a tuple is a figure, then lines of smaller print

LATEX_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {character: "{" + character + "}" for character in "[]*"}  # a line break would take these as its options
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "`": r"\textasciigrave{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$", "\ufffd": "?"}
)
TEXT_COLUMNS = ("System", "Policy", "Image", "Setting", "Note", "Source", "Test set", "Differs in", "Device", "Model")


@dataclass
class Table:
    name: str  # of its files
    title: str
    caption: str
    rows: list[dict[str, Cell]]  # for people; every row has the same keys
    records: list[dict[str, Any]]  # for the CSV file: one number to a field, unrounded

    @property
    def columns(self) -> list[str]:
        """Those that hold anything."""
        return [column for column in self.rows[0] if any(row[column] for row in self.rows)]

    @property
    def left_aligned(self) -> list[bool]:
        return [column in TEXT_COLUMNS for column in self.columns]

    def grid(self) -> list[list[list[str]]]:
        """[row][column][line], the header first."""
        columns = self.columns
        rows: list[list[Cell]] = [list(columns), *([row[column] for column in columns] for row in self.rows)]
        return [[_lines(cell) for cell in row] for row in rows]


def _lines(cell: Cell) -> list[str]:
    return [printable(line) for line in ((cell,) if isinstance(cell, str) else cell)]


def printable(text: str) -> str:
    """Without control characters, line breaks or overrides of the writing direction."""
    return re.sub("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]", "\ufffd", text)


def as_text(table: Table) -> str:
    rows = [[" ".join(cell) for cell in row] for row in table.grid()]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join("  ".join(map(_pad, row, widths, table.left_aligned)).rstrip() for row in rows)


def _pad(text: str, width: int, left: bool) -> str:
    space = " " * (width - cell_len(text))
    return text + space if left else space + text


def escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$#])", r"\\\1", printable(text))


def as_markdown(table: Table) -> str:
    rows = [[escape_markdown(" ".join(cell)) for cell in row] for row in table.grid()]
    rows.insert(1, [":--" if left else "--:" for left in table.left_aligned])
    lines = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return f"### {escape_markdown(table.title)}\n\n{escape_markdown(table.caption)}\n\n{lines}\n"


def as_latex(table: Table, heading: str) -> str:
    header, *rows = (" & ".join(map(_latex_cell, row)) + r" \\" for row in table.grid())
    alignment = "".join("l" if left else "r" for left in table.left_aligned)
    caption = printable(f"{table.title}: {heading}. {table.caption}").translate(LATEX_ESCAPES)
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}",
        r"\begin{table*}",
        r"\centering",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        header,
        r"\midrule",
        *rows,
        r"\bottomrule",
        r"\end{tabular}}",
        rf"\caption{{{caption}}}",
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"


def _latex_cell(lines: list[str]) -> str:
    figure, *details = (line.translate(LATEX_ESCAPES) for line in lines)
    if not details:
        return figure
    stack = r"\\".join([figure, *(rf"\scriptsize {detail}" for detail in details)])
    return rf"\begin{{tabular}}[t]{{@{{}}r@{{}}}}{stack}\end{{tabular}}"


def as_csv(table: Table) -> str:
    records = [{_csv_field(key): _csv_field(value) for key, value in each.items()} for each in table.records]
    return pd.DataFrame(records, dtype=object).to_csv(index=False, lineterminator="\n")


def _csv_field(value: Any) -> Any:
    if isinstance(value, str):
        text = printable(value)
        return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text  # else a spreadsheet runs it
    return value
