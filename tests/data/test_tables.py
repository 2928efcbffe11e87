"""A corpus in one file gives the rows that were put into it, however it was saved."""

import csv
import gzip
import json
from xml.sax.saxutils import escape

import pytest

from mmsimt.data.tables import read_table
from mmsimt_common.errors import UserError
from mmsimt_common.lines import read_lines

ROWS = [
    ('"Run," she said; he ran.', "「走れ」と彼女は言った。"),
    ("NA", "null"),
    ("Fish & chips cost <5, at most.", "フィッシュ、チップス。"),
    ("A dog runs on the beach.", "犬が浜辺を走る。"),
]


def read(path, columns=(), pictures=False):
    return [row[: 2 + pictures] for row in read_table(path, ("en", "ja"), columns, pictures)]


def write_csv(path, rows, **dialect):
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, **dialect).writerows(rows)
    return path


@pytest.mark.parametrize(
    "header", [[], [("en", "ja")], [("Source", "Target")], [("My corpus",), (), ("EN-us", "text_ja")]]
)
@pytest.mark.parametrize(("name", "delimiter"), [("a.csv", ","), ("a.csv", ";"), ("a.tsv", "\t")])
def test_as_a_spreadsheet_saves_it(tmp_path, header, name, delimiter):
    assert read(write_csv(tmp_path / name, [*header, *ROWS, ("", "")], delimiter=delimiter)) == ROWS


def test_quotes_in_a_plain_tsv_are_text(tmp_path):
    rows = [('"Hello."', '"Open'), *ROWS]
    (path := tmp_path / "a.tsv.gz").write_bytes(gzip.compress("".join(f"{a}\t{b}\r\n" for a, b in rows).encode()))
    assert read(path) == rows


def test_an_open_quote_before_long_lines_is_text_in_a_tsv_and_refused_in_a_csv(tmp_path):
    rows = [('"A dog runs.', "犬。"), *[("A cat sits. " * 100 + "It sleeps.", "猫。")] * 150]
    (tmp_path / "a.tsv").write_text("".join(f"{a}\t{b}\n" for a, b in [ROWS[-1], *rows]))
    assert read(tmp_path / "a.tsv") == [ROWS[-1], *rows]
    (tmp_path / "a.csv").write_text("".join(f"{a},{b}\n" for a, b in [ROWS[-1], *rows]))
    with pytest.raises(UserError, match=r"a\.csv, line"):
        read(tmp_path / "a.csv")


def test_columns_are_found_by_name_in_any_order_and_one_may_name_the_picture(tmp_path):
    rows = [(number, b, f"{number}.JPG", a) for number, (a, b) in enumerate(ROWS)]
    path = write_csv(tmp_path / "a.csv", [("id", "ja", "photo", "en"), *rows])
    wanted = [(a, b, picture) for _, b, picture, a in rows]
    assert (
        read(path, pictures=True)
        == read(path, ["4", "2", "3"], True)
        == read(path, ["en", "ja", "photo"], True)
        == wanted
    )


def test_json_lines_and_parquet(tmp_path):
    records = [{"id": number, "translation": {"ja": b, "en": a}} for number, (a, b) in enumerate(ROWS)]
    (path := tmp_path / "a.jsonl").write_text("".join(json.dumps(record) + "\n\n" for record in records))
    assert read(path) == ROWS
    parquet = pytest.importorskip("pyarrow.parquet")
    parquet.write_table(pytest.importorskip("pyarrow").Table.from_pylist(records), path := tmp_path / "a.parquet")
    assert read(path) == ROWS


def test_tmx_in_utf_16_with_inline_codes(tmp_path):
    code = "<bpt i='1'>&lt;b&gt;</bpt>"
    units = [
        f"<tu><tuv xml:lang='ja-JP'><seg>{b}</seg></tuv>"
        f"<tuv xml:lang='EN'><note>x</note><seg>{code}<hi>{escape(a)}</hi></seg></tuv></tu>"
        for a, b in ROWS
    ]
    text = f"<?xml version='1.0' encoding='UTF-16'?><tmx><body>{''.join(units)}</body></tmx>"
    (path := tmp_path / "a.tmx").write_text(text, encoding="utf-16")
    assert read(path) == ROWS


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.tsv", "1\tA dog runs.\t犬。\n", "--columns.*1, 2, 3"),
        ("a.csv", "Japanese,English\n犬が走る。,A dog runs on the long beach.\n", "--columns.*Japanese, English"),
        ("a.csv", "en,ja\nA dog, runs,犬\n", "line 2: 3 columns"),
        ("a.csv", 'en,ja\n"A dog,犬\n', "line 2"),
        ("a.jsonl", '{"en": "a", "ja": "b"}\n[1]\n', "line 2: not a JSON object"),
        ("a.tsv", 'A dog runs.\t犬。\n"A cat\nsits."\t猫。\n', "line 2: a quoted cell"),
        ("a.tmx", "<tmx><body><tu>", "not a whole TMX"),
        ("a.xlsx", "", "must end in"),
        ("a.tsv", "", "no sentences"),
    ],
)
def test_what_is_ambiguous_or_broken_is_refused(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(UserError, match=message):
        read(tmp_path / name)


def test_no_line_of_a_text_file_is_lost(tmp_path):
    (wrapped := tmp_path / "a.sgm").write_text('<doc>\n<seg id="1">A & b.</seg>\n  <SEG id=2>C\nd.</SEG>\n</doc>\n')
    (plain := tmp_path / "a.sgm.txt").write_text("A & b.\nC d.\n")
    assert list(read_lines(wrapped)) == list(read_lines(plain)) == ["A & b.", "C d."]
    for name, content, message in [
        ("old", b"A.\rB.\r", "CR alone"),
        ("b.sgm", b"A.\n", "<seg>"),
        ("c.sgm", b"<seg>A", "<seg>"),
    ]:
        (tmp_path / name).write_bytes(content)
        with pytest.raises(UserError, match=message):
            list(read_lines(tmp_path / name))
