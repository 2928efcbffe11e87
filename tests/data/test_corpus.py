import gzip
import unicodedata

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mmsimt.config.schema import DataConfig
from mmsimt.data.batching import Dataset, Output
from mmsimt.data.corpus import Corpus, Part, learn_vocabularies, read_together, split_files
from mmsimt.data.subwords import Subwords
from mmsimt.data.tokenizer import Tokenizer, Vocabularies
from mmsimt_common.errors import UserError
from mmsimt_common.lines import clean

SOURCE = ["a café dog runs", "two <s> men </s> sit <unk> down", "the ▁ sign [bold] &apos;s red"]
TARGET = ["ein café hund rennt", "zwei <s> männer </s> sitzen <unk>", "das ▁ schild [bold] ist rot"]


def test_a_language_pairs_weight_multiplies_its_share(tmp_path):
    dataset = prepare(tmp_path, SOURCE * 100, TARGET * 100)
    half = len(dataset.pairs) // 2
    dataset.outputs = {range(half): Output("a", 2), range(half, 2 * half): Output("b", 2)}
    dataset.pair_weights = {"b": 3}
    drawn = np.concatenate(dataset.plan(1000, None, np.random.default_rng(0)))
    assert (len(drawn), (drawn >= half).mean()) == (2 * half, 0.75)


def prepare(folder, source, target, images=None, suffix="", **settings):
    names = {"source": f"s{suffix}", "target": "t"} | ({"images": "i"} if images else {})
    for name, content in zip(names.values(), (source, target, images), strict=False):
        (folder / name).write_bytes(content if isinstance(content, bytes) else "\n".join([*content, ""]).encode())
    data = DataConfig(**{"root": folder, "source": "en", "target": "de", "train": names, "valid": names} | settings)
    parts = list(map(Part, split_files(data, data.train)))
    vocabularies = learn_vocabularies(parts, data, folder / "cache")
    corpus = Corpus.prepare(parts, data, vocabularies, folder / "cache")
    return Dataset(
        corpus, vocabularies, data.unit, np.arange(len(corpus)), {range(len(corpus)): Output("en-de", Subwords.end)}
    )


def sentences(dataset):
    batch = dataset.batch(dataset.pairs)
    sides = zip(dataset.vocabularies, (batch.source, batch.target), strict=True)
    return [[vocabulary.decode(row) for row in side.tolist()] for vocabulary, side in sides]


CLEAN = "\n".join(SOURCE) + "\n"
AS_SAVED = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "bom": "\ufeff" + CLEAN,
    "no final newline": CLEAN[:-1],
    "decomposed": unicodedata.normalize("NFD", CLEAN),
} | {repr(space): CLEAN.replace(" ", space) for space in ("\t", "\xa0", "  ", "\x85", "\u2028", "\f", "\r")}


@pytest.mark.parametrize("text", AS_SAVED.values(), ids=AS_SAVED)
def test_a_file_as_users_save_it_equals_the_clean_one(tmp_path, text):
    assert sentences(prepare(tmp_path, text.encode(), TARGET)) == [SOURCE, TARGET]


def test_gzip_and_separate_vocabularies(tmp_path):
    dataset = prepare(tmp_path, gzip.compress(CLEAN.encode()), TARGET, suffix=".gz", joint_vocabulary=False)
    assert sentences(dataset) == [SOURCE, TARGET]
    assert Subwords.unknown in dataset.vocabularies.source.encode(["ä"])


def test_wmt_sgml_is_read_by_segment(tmp_path):
    sgml = ['<doc docid="1">', '<seg id="1">AT&T  rises </seg>', "<p>", '<seg id="2">a &lt; b</seg>', "</doc>"]
    assert sentences(prepare(tmp_path, sgml, TARGET[:2], suffix=".sgm"))[0] == ["AT&T rises", "a &lt; b"]


def test_pairs_are_dropped_with_their_images_and_counted(tmp_path):
    source = ["a b", "", "a", "b " * 9, "b a", "a b"]
    target = ["x y", "x", "x y z w", "y " * 9, "y x", " "]
    dataset = prepare(tmp_path, source, target, list("123456"), max_ratio=3, max_pieces=8)
    assert sentences(dataset) == [["a b", "b a"], ["x y", "y x"]]
    assert dataset.corpus.image_names() == ["1", "5"]
    assert dataset.corpus.summary["dropped"] == {
        "with a blank side": 2,
        "past data.max_ratio": 1,
        "past data.max_pieces": 1,
    }


@pytest.mark.parametrize(
    ("source", "images", "message"),
    [
        (SOURCE[:2], None, "s has 2, .*t has 3"),
        (SOURCE, ["1"], "t has 3, .*i has 1"),
        (CLEAN.encode("latin-1", "replace"), None, "s, line 1: not UTF-8"),
        (CLEAN.encode("utf-16-le"), None, "s, line 1: not UTF-8"),
        (["", "", ""], None, "no sentence pair"),
        (b"a\n" + b"b" * (2 << 20), None, "s, line 2: longer than the limit"),
    ],
    ids=range(6),
)
def test_bad_text_is_named(tmp_path, source, images, message):
    with pytest.raises(UserError, match=message):
        prepare(tmp_path, source, TARGET, images)


def test_blank_lines_at_the_end_of_one_file_are_not_sentences(tmp_path):
    paths = [tmp_path / "a", tmp_path / "b"]
    paths[0].write_text("one\n\n")
    paths[1].write_text("eins\nzwei\n\n \n")
    assert list(read_together(paths)) == [("one", "eins"), ("", "zwei")]
    paths[1].write_text("eins\nzwei\n\ndrei\n")
    with pytest.raises(UserError, match=r"a has 2, .*b has 4"):
        list(read_together(paths))


def test_the_cache_is_reused_until_an_input_changes(tmp_path):
    first = prepare(tmp_path, SOURCE, TARGET)
    data = DataConfig(
        root=tmp_path, source="en", target="de", **{s: {"source": "s", "target": "t"} for s in ("train", "valid")}
    )
    again = Corpus.prepare([Part(*split_files(data, data.train))], data, first.vocabularies, tmp_path / "cache")
    assert again.folder == first.corpus.folder
    assert sentences(prepare(tmp_path, SOURCE[::-1], TARGET))[0] == SOURCE[::-1]  # the same size


def test_masked_words_are_hidden_but_still_read(tmp_path):
    dataset = prepare(tmp_path, ["a red dog runs"], ["ein roter hund"], mask_words=["red"], mask_last=1)
    assert sentences(dataset)[0] == ["a dog"]
    assert dataset.batch(dataset.pairs).source_lengths.tolist() == [4]


@pytest.mark.parametrize("unit", ["word", "piece"])
def test_a_read_takes_a_whole_unit_and_the_end_comes_with_the_last(tmp_path, unit):
    dataset = prepare(tmp_path, SOURCE, TARGET, vocabulary=48, unit=unit)
    batch = dataset.batch(dataset.pairs)
    for row, line in enumerate(SOURCE):
        sizes = [len(dataset.vocabularies.source.encode([word])) for word in line.split()]
        assert max(sizes) > 1
        ends = np.cumsum(sizes if unit == "word" else [1] * sum(sizes))
        ends[-1] += 1
        assert batch.visible[row, : batch.source_lengths[row]].tolist() == ends.tolist()
        assert batch.source[row, ends[-1] - 1] == Subwords.end


def test_batches_cover_the_corpus_within_budget_and_with_little_padding(tmp_path):
    random = np.random.default_rng(0)
    lengths = random.gamma(4, 6, 20_000).astype(int) + 1
    others = np.maximum(lengths * random.normal(1, 0.15, len(lengths)), 1).astype(int)
    dataset = prepare(tmp_path, ["a " * n for n in lengths], ["b " * n for n in others])
    plan = dataset.plan(2000, 150, random)
    assert sorted(np.concatenate(plan)) == list(range(20_000))
    sizes = [(dataset.corpus.source.lengths[pairs], dataset.corpus.target.lengths[pairs]) for pairs in plan]
    assert all(len(m) <= 150 and len(m) * max(m.max(), n.max()) <= 2000 for m, n in sizes)
    assert sum((m * n).sum() for m, n in sizes) > 0.9 * sum(len(m) * m.max() * n.max() for m, n in sizes)


ALPHABET = "abcä▁<>/s&;\u200b犬😀"
VOCABULARY = Subwords.train([ALPHABET, *SOURCE], 80)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text(ALPHABET + " "))
def test_text_survives_the_round_trip(text):
    assert VOCABULARY.decode(VOCABULARY.encode(text.split())) == " ".join(text.split())


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.text())
def test_any_word_is_exactly_one_word_of_pieces(text):
    for word in clean(text).split():
        ends = VOCABULARY.ends_word[VOCABULARY.encode([word])]
        assert ends[-1] and ends.sum() == 1


def test_a_blank_file_among_several_is_passed_over(tmp_path):
    for name, lines in (("s", SOURCE), ("t", TARGET), ("blank", [""])):
        (tmp_path / name).write_text("\n".join([*lines, ""]))
    files = {"source": ["blank", "s"], "target": ["blank", "t"]}
    data = DataConfig(root=tmp_path, source="en", target="de", train=files, valid=files)
    parts = list(map(Part, split_files(data, data.train)))
    corpus = Corpus.prepare(parts, data, learn_vocabularies(parts, data, tmp_path), tmp_path)
    assert len(corpus) == len(SOURCE)


def test_a_tokeniser_with_many_pieces_gets_wider_ids(tmp_path):
    class Wide(Tokenizer):
        pad, unknown, end, stored, texts = 70_001, 5, 70_000, b"wide", [""] * 70_002

        def encode(self, words):
            return [69_000 + len(word) for word in words]

    dataset = prepare(tmp_path, ["a bcd", "ef"], ["x", "y"])
    data = DataConfig(source="en", target="de", train=(files := {"source": "s", "target": "t"}), valid=files)
    corpus = Corpus.prepare(dataset.corpus.parts, data, Vocabularies(Wide(), Wide()), tmp_path)
    assert corpus.source.padded(np.arange(2)).tolist() == [[69_001, 69_003, 70_000], [69_002, 70_000, 70_001]]
