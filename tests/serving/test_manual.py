import json
import re
import subprocess
import sys
from pathlib import Path

from websockets.sync.client import connect

from mmsimt import Translator

ROOT = Path(__file__).parents[2]


def test_the_examples_run(segmenting_model):
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/serving.md").read_text(), re.S)
    names = {}
    exec("".join(examples).replace('"multi30k-en-de"', repr(str(segmenting_model))), names)
    assert names["stream"].read == 15 and names["stream"].delays[-1] == 15


def test_the_example_answers_are_the_servers(start):
    (example,) = re.findall(r"```json\n(.*?)```", (ROOT / "docs/serving.md").read_text(), re.S)
    lines = [line[3:] for line in example.splitlines()]
    with connect(
        f"ws://{start(Translator.load('multi30k-en-de', 'cpu'), streams=1)}/stream?policy=wait-k:k=2"
    ) as client:
        for message, answer in zip(lines[::2], lines[1::2], strict=True):
            client.send(message)
            assert json.loads(client.recv()) == json.loads(answer)


def test_the_benchmark_runs_every_row(segmenting_model, shapes):
    sizes = ["--sentences", "10", "--repeats", "1", "--streams", "4", "--seconds", "2.7", "--words", "1000"]
    arguments = [ROOT / "benchmarks/live.py", segmenting_model, "--source", shapes / "test.en", "--tokenized"]
    output = subprocess.run([sys.executable, *arguments, *sizes], check=True, stdout=subprocess.PIPE).stdout
    rows = {row["row"]: row for row in map(json.loads, output.splitlines())}
    assert list(rows) == ["file", "stream", "load", "long", "start"]
    assert (rows["load"]["words"], rows["load"]["sentences"], rows["load"]["wrong"]) == (32, 4, 0)
