import shutil
import subprocess
import sys
from collections import Counter

import pytest

from mmsimt.config.loading import load_experiment
from mmsimt.data.corpus import Files, read_rows, split_files
from mmsimt.data.split import open_corpus, split_corpus
from mmsimt_common.errors import UserError


@pytest.fixture
def files(tmp_path):
    """Five captions for each of 60 pictures, as Windows saves them. One has no translation."""
    rows = [(f"café {n}", "" if n == 7 else f"koffie {n}", f"{n % 60}.jpg#{n // 60}") for n in range(300)]
    paths = Files(*(tmp_path / name for name in "abc"))
    for path, lines in zip(paths, zip(*rows, strict=True), strict=True):
        path.write_text("\n".join(lines), encoding="utf-8-sig", newline="\r\n")
    return paths


def split(files, pair, pictures, out, columns=None):
    source, target, images = (*files, None, None)[:3]
    return split_corpus(open_corpus(source, target, pair, columns, images, pictures), pair, pictures, out)


def splits(config):
    data = load_experiment(config).systems["gsimt"].data
    return [list(read_rows(split_files(data, split))) for split in (data.train, data.valid, data.test)]


def test_no_line_is_lost_and_no_picture_is_in_two_splits(files, tmp_path):
    sizes = split(files, "en-no", tmp_path, tmp_path / "out")
    parts = splits(tmp_path / "out/config.yaml")
    assert Counter(row for part in parts for row in part) == Counter(read_rows([files]))
    assert list(sizes.values()) == list(map(len, parts))
    pictures = [{image.partition("#")[0] for _, target, image in part if target} for part in parts]
    assert list(map(len, pictures)) == [48, 6, 6] and len(set.union(*pictures)) == 60
    assert all(target for part in parts[1:] for _, target, _ in part)


def test_copies_of_a_sentence_stay_together(tmp_path):
    (path := tmp_path / "text").write_text("".join(f"sentence {n % 50}\n" for n in range(200)))
    split(Files(path, shutil.copy(path, tmp_path / "twin")), "en-nl", None, tmp_path / "out")
    assert [(len(part), len(set(part))) for part in splits(tmp_path / "out/config.yaml")] == [
        (160, 40),
        (20, 5),
        (20, 5),
    ]


def test_mistakes_are_refused_before_anything_is_written(files, tmp_path):
    out = tmp_path / "out"
    (short := tmp_path / "short").write_text("one\ntwo\n")
    for arguments, message in [
        ((files, "en-EN", tmp_path, out), "two different languages"),
        ((files, "en-../x", tmp_path, out), "two different languages"),
        ((files, "en-nl", None, out), "together with --image-list"),
        ((files, "en-nl", tmp_path / "none", out), "no folder"),
        ((files, "en-nl", tmp_path, tmp_path), "not empty"),
        ((Files(files.source, short), "en-nl", None, out), "short has 2"),
        ((Files(short, shutil.copy(short, tmp_path / "twin")), "en-nl", None, out), "too few"),
        ((Files(short, short), "en-nl", None, out), "named twice"),
    ]:
        with pytest.raises(UserError, match=message):
            split(*arguments)
    assert not out.exists()


def test_the_config_follows_its_folder_and_says_what_the_text_is(tmp_path):
    (path := tmp_path / "all.tsv").write_text("".join(f"dog {n} runs .\t狗 {n} 跑 .\n" for n in range(30)))
    split([path], "en-zh-CN", None, tmp_path / "out")
    moved = (tmp_path / "out").rename(tmp_path / "moved")
    assert list(map(len, splits(moved / "config.yaml"))) == [24, 3, 3]
    data = load_experiment(moved / "config.yaml").systems["gsimt"].data
    assert (data.target, data.tokenized) == ("zh-CN", True)


def test_a_split_that_was_killed_can_be_run_again(files, tmp_path):
    out, script = (
        tmp_path / "out",
        "import os, mmsimt.data.split as s; s._config = lambda *_: os._exit(9); from mmsimt.cli import main; main()",
    )
    subprocess.run([sys.executable, "-c", script, "data", "split", *files[:2], "--pair", "en-nl", "--out", out])
    assert any(out.iterdir())
    assert sum(split(files[:2], "en-nl", None, out).values()) == 300
    assert len(list(out.iterdir())) == 7


def test_columns_whose_scripts_contradict_the_pair_are_refused(tmp_path):
    (path := tmp_path / "all.tsv").write_text("".join(f"第{n}只狗在跑步。\tDog {n} runs.\n" for n in range(30)))
    with pytest.raises(UserError, match="other way round"):
        split([path], "en-zh", None, tmp_path / "out")
