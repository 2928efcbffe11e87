import os
import pty
import select
import subprocess
import sys
import termios

import pytest

from mmsimt.decoding.live import Fragment, read_blocks, split_arrivals
from mmsimt.evaluation.testset import TestSet
from mmsimt_common.errors import UserError
from mmsimt_common.lines import MAX_LINE_BYTES, read_lines

TEXT = "\ufeffThe ball has  found the old door. \r\n\n \nThe bo\u0308x\thides 雪\u2028now\nthe cup".encode()


def in_blocks(data, size):
    return [data[start : start + size] for start in range(0, len(data), size)]


def read_until(descriptor, wanted):
    seen = b""
    while wanted.encode() not in seen:
        assert select.select([descriptor], [], [], 120)[0], seen
        more = os.read(descriptor, 1000)
        assert more, seen
        seen += more
    return seen.decode()


@pytest.fixture
def piped(command, monkeypatch):
    """Runs `mmsimt translate` on input that arrives in these blocks."""

    def run(blocks, *arguments):
        reading, writing = os.pipe()
        os.close(writing)
        with os.fdopen(reading) as pipe:
            monkeypatch.setattr(sys, "stdin", pipe)
            monkeypatch.setattr("mmsimt.decoding.live.read_blocks", lambda _: iter(blocks))
            return command("translate", *arguments)

    return run


@pytest.mark.parametrize("size", [1, 2, 7, 30, 1000])
@pytest.mark.parametrize("form", ["text", "jsonl"])
def test_a_pipe_gives_the_output_of_a_file_however_it_is_cut(piped, command, tiny_model, tmp_path, size, form):
    (tmp_path / "in").write_bytes(TEXT)
    from_file = command("translate", tiny_model, "--input", tmp_path / "in", "--format", form).stdout
    assert from_file.count("\n") == len(list(read_lines(tmp_path / "in"))) == 5
    assert piped(in_blocks(TEXT, size), tiny_model, "--format", form).stdout == from_file


def test_each_line_of_a_pipe_gets_its_own_image(piped, command, tiny_model, shapes, shape_features):
    options = [tiny_model, "--tokenized", "--features", shape_features, "--image-list", shapes / "valid.images"]
    from_file = command("translate", *options, "--input", shapes / "valid.en").stdout
    assert piped(in_blocks((shapes / "valid.en").read_bytes(), 500), *options).stdout == from_file


def test_lines_that_are_there_are_decoded_together(piped, tiny_model, monkeypatch):
    sizes, decode = [], TestSet.decode
    monkeypatch.setattr(TestSet, "decode", lambda self, *rest: sizes.append(len(self.sources)) or decode(self, *rest))
    assert piped([b"the cup\n" * 300 + b"the ", b"box\n" + b"the cup\n" * 200], tiny_model).stdout.count("\n") == 501
    assert sizes == [300, 200]


def test_a_reader_gets_every_byte_of_a_fast_writer():
    count = 3_000_000
    with subprocess.Popen([sys.executable, "-c", f"print('x' * {count})"], stdout=subprocess.PIPE) as writer:
        blocks = list(read_blocks(writer.stdout.fileno()))
    assert b"".join(blocks) == b"x" * count + b"\n" and max(map(len, blocks)) < MAX_LINE_BYTES


@pytest.mark.parametrize(
    ("blocks", "message"),
    [
        ([b"the cup\nthe ", b"box\nthe \xff ", b"\n"], "line 3: not UTF-8"),
        ([b"the cup\n", b"the box\nthe \xff\n"], "line 3: not UTF-8"),
        ([b"the cup\n", b"the " * 1100], "line 2: the sentence is longer than the limit of 1,024 subwords"),
        ([b"the ", b"cup\n" + b"the " * 1100 + b"\n"], "line 2: the sentence is longer"),
    ],
)
def test_an_error_names_its_line(piped, tiny_model, blocks, message):
    result = piped(blocks, tiny_model)
    assert result.returncode == 1 and f"standard input, {message}" in result.stderr


def test_only_an_unfinished_word_is_held():
    parts = list(split_arrivals([b"word " * 100_000] * 3))
    assert [len(part.text.split()) for part in parts] == [100_000] * 3 + [0] and parts[-1] == Fragment("", True)
    with pytest.raises(UserError, match="line 1: longer than the limit"):
        list(split_arrivals([b"x" * 500_000] * 3))


def test_a_segmented_pipe_needs_no_line_end(piped, segmenting_model, translator):
    lines = ["the ball has found the old door .", "the box hides the big cup now ."]
    result = piped(
        in_blocks(" ".join(lines).replace(" .", "").encode(), 3), segmenting_model, "--segment", "--tokenized"
    )
    assert result.stdout == " ".join(each.text for each in translator.translate(lines, tokenized=True)) + "\n"


@pytest.mark.parametrize("terminal", [False, True])
def test_words_come_out_before_the_line_ends(tiny_model, translator, terminal):
    (result,) = translator.translate(["The ball has found the old door."], "wait-k:k=2")
    arguments = [sys.executable, "-m", "mmsimt", "translate", tiny_model, "--policy", "wait-k:k=2"]
    (keyboard, typed) = pty.openpty() if terminal else reversed(os.pipe())
    settings = terminal and termios.tcgetattr(typed)
    with subprocess.Popen(arguments, stdin=typed, stdout=subprocess.PIPE) as process:
        try:
            os.write(keyboard, b"\n")
            read_until(process.stdout.fileno(), "\n")  # it is listening
            os.write(keyboard, b"The ball has found ")
            early = " ".join(result.text.split()[: sum(delay <= 4 for delay in result.delays)])
            assert early and read_until(process.stdout.fileno(), early) == early
            os.write(keyboard, b"the old door.\n")
            assert early + read_until(process.stdout.fileno(), "\n") == result.text + "\n"
            os.write(keyboard, b"\x04") if terminal else os.close(keyboard)
            assert process.wait(120) == 0
        finally:
            process.kill()
    assert not terminal or termios.tcgetattr(typed) == settings
