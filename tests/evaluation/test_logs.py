import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mmsimt.evaluation.logs import Instance, read_log, write_log
from mmsimt.evaluation.scores import score
from mmsimt_common.errors import UserError
from mmsimt_common.lines import clean

LINE = {"index": 0, "source": "a b c", "source_length": 3, "prediction": "x y", "delays": [2, 3], "reference": "x z\n"}
QUICK = settings(max_examples=120, derandomize=True, database=None, deadline=None)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("logs") / "instances.log"


@QUICK
@given(source=st.text().map(clean), prediction=st.text().map(clean), reference=st.none() | st.text().map(clean))
def test_what_is_written_is_read_back(path, source, prediction, reference):
    words = len(prediction.split())
    instances = [Instance(7, source, words, prediction, words, list(range(words)), [0.5] * words, reference)]
    write_log(path, instances)
    assert read_log(path) == instances


SCALARS = st.none() | st.booleans() | st.integers(-2, 5) | st.integers() | st.floats() | st.text(max_size=4)
KEYS = st.sampled_from([*LINE, "elapsed", "unit", "reference_length", "tokenized"])


@QUICK
@given(changes=st.dictionaries(KEYS, SCALARS | st.lists(SCALARS, max_size=2), max_size=2))
def test_any_line_is_scored_or_refused_by_number(path, changes):
    path.write_text(json.dumps(LINE | changes))
    try:
        scores = score(read_log(path))
    except UserError as error:
        assert "line 1" in str(error)
    else:
        assert json.loads(json.dumps(scores, allow_nan=False))["sentences"] == 1


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ('{"index": 1, "sou', "not a JSON object"),
        ("[1, 2]", "not a JSON object"),
        ("[" * 5000, "not a JSON object"),
        ('{"source_length": 1, "prediction": "x"}', "'delays': Field required"),
        ({"delays": [2, "3"]}, "key 'delays'"),
        ({"delays": [2, float("nan")]}, "key 'delays'"),
        ({"delays": [3, 2]}, "never decrease"),
        ({"delays": [1, 2, 3]}, "3 delays for a prediction of 2 words"),
        ({"delays": [1.5, 2]}, "whole words"),
        ({"source_length": 0}, "'source_length' is 0"),
        ({"elapsed": [1]}, "1 times in 'elapsed' for 2 delays"),
        ({"index": 0}, "index 0 appears twice"),
        ({"reference": None}, "every sentence has a 'reference'"),
        ({"unit": "piece"}, "'unit' is piece, but word"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_fault_is_named_with_its_line(path, second, message):
    text = second if isinstance(second, str) else json.dumps(LINE | {"index": 1} | second)
    path.write_text(f"{json.dumps(LINE)}\n\n{text}\n")
    with pytest.raises(UserError, match=f"instances.log, line 3: .*{message}"):
        read_log(path)


def test_an_empty_log_is_refused(path):
    path.write_text("\n")
    with pytest.raises(UserError, match="holds no sentences"):
        read_log(path)


def test_an_untidy_file_is_read_and_its_strings_stay_as_they_are(tmp_path):
    untidy = LINE | {"source": ["a", "b", "c"], "prediction": "x\u2028 y", "delays": [2.0, 3.0], "metric": {}}
    path = tmp_path / "instances.log.gz"
    path.write_bytes(gzip.compress(f"\ufeff{json.dumps(untidy, ensure_ascii=False)}\r\n\r\n".encode()))
    assert read_log(path) == [Instance(0, "a b c", 3, "x\u2028 y", 2, [2, 3], [], "x z\n")]


@pytest.mark.parametrize(
    ("source", "unit"), [(["a.wav", "channels: 1"], "ms"), ("talks/a.WAV", "ms"), ("please open a.wav", "word")]
)
def test_speech_is_told_from_text(path, source, unit):
    path.write_text(json.dumps(LINE | {"source": source}))
    assert read_log(path)[0].unit == unit
