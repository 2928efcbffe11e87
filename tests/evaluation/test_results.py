from dataclasses import replace

import pytest

from mmsimt.evaluation import results
from mmsimt.evaluation.results import Point, load_points, save_point, stored_result
from mmsimt.evaluation.scores import score
from mmsimt_common.errors import UserError

POINT = Point("GSiMT", "gsimt:threshold=0.5", "test", 1, "none", "en-de")


def test_a_point_comes_back_as_it_was_saved(tmp_path, wait_k):
    assert not stored_result(tmp_path, POINT)
    assert load_points(tmp_path) == []
    save_point(tmp_path, POINT, wait_k(2))
    save_point(tmp_path, POINT, wait_k(3))
    [result] = load_points(tmp_path)
    assert stored_result(tmp_path, POINT)
    assert (result.point, result.instances(), result.scores) == (POINT, wait_k(3), score(wait_k(3)))


def test_labels_are_not_trusted_as_file_names(tmp_path, wait_k):
    labels = ["../../up", "a/b", "a b", "A B", "长" * 300, "", ".", "\0"]
    for label in labels:
        save_point(tmp_path / "run", replace(POINT, system=label), wait_k(3, sentences=2))
    assert sorted(result.point.system for result in load_points(tmp_path / "run")) == sorted(labels)
    assert {path.parent for path in tmp_path.rglob("*") if path.is_file()} == {tmp_path / "run" / "results"}


@pytest.mark.parametrize("failing", ["write_text", "write_log"])
def test_a_full_disk_leaves_the_earlier_result_whole(tmp_path, wait_k, monkeypatch, failing):
    def full_disk(*_):
        raise OSError("full")

    save_point(tmp_path, POINT, wait_k(2))
    monkeypatch.setattr(results, failing, full_disk)
    with pytest.raises(OSError, match="full"):
        save_point(tmp_path, POINT, wait_k(3))
    (kept,) = load_points(tmp_path)
    assert kept.scores["AL"] == 2 and kept.instances() == wait_k(2)


@pytest.mark.parametrize(("text", "message"), [('{"format": 9}', "has format 9"), ("[]", "damaged")])
def test_an_unreadable_result_is_named(tmp_path, text, message):
    (tmp_path / "results").mkdir()
    (tmp_path / "results" / "a.json").write_text(text)
    with pytest.raises(UserError, match=f"a.json.*{message}"):
        load_points(tmp_path)


def test_a_point_needs_references_and_a_known_image_condition(tmp_path, wait_k):
    with pytest.raises(UserError, match="needs references"):
        save_point(tmp_path, POINT, [replace(instance, reference=None) for instance in wait_k(3)])
    with pytest.raises(UserError, match="right, shuffled, none"):
        replace(POINT, image="wrong")
