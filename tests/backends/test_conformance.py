"""Every backend, under the engine, against a slow decoder that keeps no cache and is never shown an unread word.

To test another backend, add it to CASES.
"""

import itertools
import math
import re
import string
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from mmsimt import Translator
from mmsimt.backends import Backend, NativeBackend, Source
from mmsimt.data.tokenizer import Tokenizer, Vocabularies
from mmsimt.decoding.hypothesis import Hypothesis
from mmsimt.models.layers import Layer, attend, prefix_mask
from mmsimt.policies import parse_policy
from mmsimt.policies.offline import AlignAtt

LINES = ["the ball has found the old door .", "box", "unseen wörds arrive in many pieces", "the spike pulls it"]


class Letters(Tokenizer):
    """Unlike SentencePiece's: it marks a word's first piece, and its special pieces lie apart, among the others."""

    end, unknown, pad = 0, 9, 30

    def __init__(self):
        pieces = [mark + letter for letter in string.ascii_lowercase + "." for mark in ("", " ")]
        for special in (self.end, self.unknown, self.pad):
            pieces.insert(special, "")
        self.ids = {piece: place for place, piece in enumerate(pieces)}
        self.texts = [piece.strip() for piece in pieces]
        self.starts_word = np.array([piece.startswith(" ") for piece in pieces])
        self.ends_word = np.zeros_like(self.starts_word)
        self.tags, self.stored = {"de": 5}, b"letters"

    def encode(self, words):
        pieces = (piece for word in words for piece in (" " + word[0], *word[1:2], *word[4:5]))  # few, to be quick
        return [self.ids.get(piece, self.unknown) for piece in pieces]


class Recomputing(Backend):
    """Encodes each prefix afresh, as a backend must whose encoder is not causal."""

    def __init__(self, model):
        super().__init__(model)
        self.seen = {}  # for each row, the source pieces that each of its pieces was written from

    def open(self, rows):
        assert not self.seen.keys() & rows
        self.seen |= {row: [] for row in rows}

    def extend(self, sources):
        assert set(sources) <= {row.source for row in self.seen}

    def predict(self, rows, behind=0, closed=False):
        network, states, ending = self.model.network, [], []
        for row in rows:
            source = row.source.pieces[: row.source.unit_ends[max(row.read - behind, 1) - 1]]
            source += [row.source.end] * (closed and not row.has_read_all)
            memory = network.encode(self.tensor([source]), {})
            previous = self.tensor([[self.model.output.start, *row.pieces]])
            states.append(
                network.path_states(memory, {}, previous, self.tensor([[len(source)] * previous.numel()]))[0, -1]
            )
            ending.append(source[-1] == row.source.end)
        states = torch.stack(states)
        return self.output.prediction(states, states @ network.output_weight.T, self.tensor(ending))

    def commit(self, rows, states):
        for row in rows:
            self.seen[row] = [*self.seen[row], row.pieces[-1]]
            assert self.seen[row] == row.pieces

    def reorder(self, rows, origins):
        self.seen |= {row: self.seen[origin] for row, origin in zip(rows, origins, strict=True)}

    def close(self, rows):
        for row in rows:
            del self.seen[row]


LETTERS = Vocabularies(Letters(), Letters())
CASES = {
    "native-transformer": (NativeBackend, {}),
    "native-gru": (NativeBackend, {"architecture": "gru"}),
    "native-letters": (NativeBackend, {"vocabularies": LETTERS}),
    "recomputing-letters": (Recomputing, {"vocabularies": LETTERS}),
}
FUSED = [
    {"fusion": "concat"},
    {"fusion": "attention"},
    {"fusion": "adapter", "fusion_options": {"margin": 0}},
    {"architecture": "gru", "fusion": "attention"},
    {"architecture": "gru", "fusion": "encoder"},
    {"architecture": "interleaved"},
    {"architecture": "itst", "fusion": "concat"},
    {"architecture": "examples.deeper.Deeper", "fusion": "examples.gated.Gated"},
]


@pytest.fixture(params=CASES)
def case(request, untrained):
    backend, settings = CASES[request.param]
    model = untrained(**settings).model
    model.card = model.card.model_copy(update={"pairs": (model.direction.model_copy(update={"length_ratio": 0.25}),)})
    return Translator(model, backend=backend)


class Slow:
    def __init__(self, model, line, regions=None):
        self.network, self.start = model.network, model.output.start
        self.words = [model.vocabularies.source.encode([word]) for word in line.split()]
        self.vocabulary = model.vocabularies.target
        self.end = self.vocabulary.end
        self.pieces, self.seen, self.delays = [], [], []
        self.image = {}
        if regions is not None:
            padded = torch.nn.functional.pad(torch.from_numpy(regions), (0, 0, 0, 1))
            self.image = self.network.see(padded[None], torch.tensor([len(regions)]))

    def source(self, read):
        return [*itertools.chain(*self.words[:read]), *[self.end] * (read == len(self.words))]

    @property
    def written(self):
        return int(self.vocabulary.ends_word[self.pieces].sum() + self.vocabulary.starts_word[self.pieces[1:]].sum())

    def state(self, memory, previous, read):
        visible = torch.tensor([[*self.seen, len(self.source(read))]])
        return self.network.path_states(memory, self.image, previous, visible)[0, -1]

    @torch.no_grad()
    def predict(self, read):
        """The state, and the log-probabilities of the pieces that may be written."""
        memory = self.network.encode(torch.tensor([self.source(read)]), self.image)
        state = self.state(memory, torch.tensor([[self.start, *self.pieces]]), read)
        self.every = (self.network.target_embedding.weight @ self.network.readout(state)).log_softmax(0)
        log_probs = self.every.clone()
        log_probs[[self.vocabulary.pad, self.vocabulary.unknown]] = -math.inf
        self.wants_to_end = log_probs.argmax() == self.end
        if read < len(self.words):
            log_probs[self.end] = -math.inf
        return state, log_probs

    def choose(self, read):
        return int(self.predict(read)[1].argmax())

    def loops(self, piece, read):
        """By regular expressions, on a letter for each piece."""
        written, source = ("".join(chr(256 + each) for each in side) for side in (self.pieces, self.source(read)))
        allowed = 1 if piece in self.vocabulary.stops and self.pieces[-1:] == [piece] else 2
        allowed = 12 if self.vocabulary.texts[piece].isdigit() else allowed
        letter = chr(256 + piece)
        copies = max((n for n in range(1, 20) if re.search(rf"({letter}.{{0,15}})\1{{{n - 1}}}$", written)), default=0)
        more_in_source = rf"((.).{{0,15}})\1{{{copies - 1}}}\2" if copies > 1 else r"(.{1,16})\1"
        return copies >= allowed and not re.search(more_in_source, source)

    def decode(self, rule):
        """`rule(self, read, written)` gives the context to write from, or None to read."""
        read, whole, diverted = 1, len(self.words), False
        while True:
            capped = len(self.pieces) >= 3 * len(self.source(read)) + 10
            context = read if read == whole else rule(self, read, self.written)
            if read < whole and (capped or context is None):
                read += 1
                continue
            piece = self.choose(context)
            others = [each for each in self.predict(read)[1].topk(8).indices.tolist() if not self.loops(each, read)]
            after_stop = bool(self.pieces) and self.pieces[-1] in self.vocabulary.stops
            if read < whole and after_stop and (self.loops(piece, read) or self.wants_to_end):
                read += 1
                continue
            if piece != self.end and self.loops(piece, read):
                piece, diverted = self.end if diverted or after_stop else others[0], read == whole
            if capped or piece == self.end:
                return self.pieces, self.delays
            self.pieces.append(piece)
            self.seen.append(len(self.source(context)))
            self.delays.append(read)


class SlowHmt(Slow):
    """Computes every state of every piece afresh, and takes the last one that waits for no unread word."""

    def state(self, memory, previous, read):
        first, count = self.network.options.first, self.network.options.states
        written = [int(self.vocabulary.ends_word[self.pieces[:place]].sum()) for place in range(previous.numel())]
        moments = [first + words + state for words in written for state in range(count)]
        visible = [len(self.source(min(moment, read))) for moment in moments]
        visible[count - 1 :: count] = map(max, visible[count - 1 :: count], [*self.seen, len(self.source(read))])
        states, logits = self.network.states(memory, self.image, previous, *torch.tensor([[moments], [visible]]))
        due = [place for place in range(-count, 0) if moments[place] <= read]
        self.chance = -1 if not due else 1 if len(due) == count else logits[0, due[-1]].sigmoid()
        return states[0, max(due, default=-count)]


def hmt(slow, read, written):
    slow.predict(read)
    return read if slow.chance >= 0.5 else None


def wait_2(slow, read, written):
    return read if read >= written + 2 else None


def adaptive(slow, read, written):
    lag = read - written
    return read if lag >= 4 or (lag >= 1 and slow.predict(read)[1].max().exp() >= 0.3 - 0.1 * (lag - 1)) else None


def wait_if_diff(slow, read, written):
    same = read > 1 and slow.predict(read)[1].argmax() == slow.predict(read - 1)[1].argmax()
    return read - 1 if same and not slow.wants_to_end else None


def wait_if_worse(slow, read, written):
    if read == 1:
        return None
    before, piece = slow.predict(read - 1)[1].max(0)
    return read - 1 if not slow.wants_to_end and slow.predict(read)[1][piece] >= before else None


def reading_probability(slow, read, written):
    state, log_probs = slow.predict(read)
    return 1 - slow.network.heads["action"](state, log_probs.topk(2).values, torch.tensor(read - written)).sigmoid()


def gsimt(slow, read, written):
    return read if 1 - reading_probability(slow, read, written) > 0.4 else None


def gsimt_with_zeta(slow, read, written):
    distance = math.floor(read + 1 - (len(slow.pieces) + 1) * 0.25 + 1 + 0.5)
    prior = 1 - sum(math.exp(-3) * 3**count / math.factorial(count) for count in range(distance))
    return read if 1 - reading_probability(slow, read, written) * prior > 0.7 else None


RULES = {
    "consecutive": lambda slow, read, written: None,
    "wait-k:k=2": wait_2,
    "adaptive-wait-k:rho_first=0.3,k_max=4": adaptive,
    "wait-if-diff": wait_if_diff,
    "wait-if-worse": wait_if_worse,
    "gsimt:threshold=0.4": gsimt,
    "gsimt:threshold=0.7,zeta=-1": gsimt_with_zeta,
}


def images(model):
    if model.card.detector is None:
        return [None] * len(LINES)
    random = np.random.default_rng(0)
    return [random.normal(size=(count, model.card.detector.width)).astype(np.float16) for count in (5, 0, 1, 35)]


def decode(translator, specs, word_by_word=False):
    engine, vocabulary = translator.engine(), translator.model.vocabularies.source
    sources = [Source(regions, end=vocabulary.end) for regions in images(translator.model)]
    hypotheses = [Hypothesis(source, parse_policy(spec)) for spec in specs for source in sources]
    stride = 1 if word_by_word else 100
    for start in range(0, 10, stride):
        for source, words in zip(sources, map(str.split, LINES), strict=True):
            if units := [vocabulary.encode([word]) for word in words[start : start + stride]]:
                source.extend(units, final=start + stride >= len(words))
        engine.advance(hypotheses)
    assert all(hypothesis.done for hypothesis in hypotheses)
    engine.release(hypotheses)
    return [(hypothesis.pieces, hypothesis.delays) for hypothesis in hypotheses]


def assert_follows_the_slow_decoder(translator, rules, slow=Slow):
    model = translator.model
    expected = [
        slow(model, line, regions).decode(rule)
        for rule in rules.values()
        for line, regions in zip(LINES, images(model), strict=True)
    ]
    assert len({tuple(pieces) for pieces, _ in expected}) > len(rules)
    assert decode(translator, rules) == expected
    assert decode(translator, rules, word_by_word=True) == expected


def test_all_policies_in_one_batch_match_the_slow_decoder(case):
    assert_follows_the_slow_decoder(case, RULES)


@pytest.mark.parametrize("settings", FUSED, ids=lambda each: "-".join(map(str, each.values())))
def test_each_fusion_matches_the_slow_decoder(untrained, settings):
    assert_follows_the_slow_decoder(untrained(**settings), {"wait-k:k=2": wait_2})


@pytest.mark.parametrize("options", [{"first": 1, "states": 4}, {"first": 3, "states": 2}])
def test_hmts_cache_matches_the_slow_decoder(untrained, options):
    translator = untrained(architecture="hmt", fusion="attention", options=options)
    rules = {"hmt": hmt, "wait-k:k=2": wait_2, "consecutive": RULES["consecutive"]}
    assert_follows_the_slow_decoder(translator, rules, SlowHmt)


def test_an_added_picture_overrules_the_translator_only_by_its_margin(untrained):
    translator, outcomes = untrained(fusion="adapter", fusion_options={"margin": 1.5}), set()
    for parameter in translator.model.network.fusion.sites.parameters():
        parameter.data *= 0.3

    class Cautious(Slow):
        def choose(self, read):
            image, seen = self.image, self.predict(read)[1]
            self.image = {}
            plain = self.predict(read)[1].argmax()
            self.image, lead = image, float(seen.max() - seen[plain])
            outcomes.add("same" if lead == 0 else "stands" if lead < 1.5 else "overruled")
            return int(plain if lead < 1.5 else seen.argmax())

    pictures = images(translator.model)
    expected = [Cautious(translator.model, *each).decode(gsimt) for each in zip(LINES, pictures, strict=True)]
    assert decode(translator, ["gsimt:threshold=0.4"]) == expected and len(outcomes) == 3


@pytest.mark.parametrize(
    "spec", ["rl", "meaningful-unit:threshold=0.3", "wait-if-diff:delta=2", "local-agreement", "consecutive:beam=3"]
)
def test_words_that_have_not_arrived_change_nothing(case, spec):
    assert decode(case, [spec], word_by_word=True) == decode(case, [spec])


def test_local_agreement_writes_the_words_on_which_two_translations_agree(case):
    """Each prefix is translated as a sentence of its own, by a slow decoder that goes on from what is written."""
    tokenizer, expected = case.model.vocabularies.target, []
    case.model.network.target_embedding.weight.data[tokenizer.stops] *= 0.5  # or some write nothing but a stop

    def finish(line, written, seen):
        slow = Slow(case.model, line)
        slow.pieces, slow.seen, whole = [*written], [*seen], len(slow.words)
        limit = 3 * (len(slow.source(whole)) - 1) + 10
        while len(slow.pieces) < limit:
            _, log_probs = slow.predict(whole)
            if (piece := int(log_probs.argmax())) == slow.end or slow.loops(piece, whole):
                break
            slow.pieces.append(piece)
            slow.seen.append(len(slow.source(whole)))
        if slow.pieces and slow.pieces[-1] in tokenizer.stops:
            slow.pieces.pop()
        ends = np.flatnonzero(tokenizer.last_pieces(np.array([*slow.pieces, slow.end])))
        return [slow.pieces[: end + 1] for end in ends]

    if not case.model.network.scores_any_cell:
        pytest.skip("the slow decoder cannot close the earlier prefixes of a path")
    for line in LINES:
        written, delays, before = [], [], []
        for read in range(1, len(line.split())):
            now = finish(" ".join(line.split()[:read]), written, [1] * len(written))
            written = max([written, *(prefix for prefix in now if prefix in before)], key=len)
            delays += [read] * (len(written) - len(delays))
            before = now
        expected.append((written, delays))
    assert any(written for written, _ in expected)
    found = decode(case, ["local-agreement:n=2"])
    for line, (pieces, delays), (written, agreed) in zip(LINES, found, expected, strict=True):
        early = sum(delay < len(line.split()) for delay in delays)
        assert (pieces[:early], delays[:early]) == (written, agreed)


@pytest.mark.parametrize("architecture", ["transformer", "gru"])
def test_align_att_stops_where_its_authors_code_does(untrained, architecture):
    """simulstream's rule gets the attention of the pieces that the model would write from each prefix."""
    peer = pytest.importorskip("simulstream.server.speech_processors.base_streamatt").BaseStreamAtt
    translator, line = untrained(architecture=architecture, unit="piece"), LINES[0]
    rule, decisions = SimpleNamespace(cutoff_frame_num=2, word_level_postprocess=False), []

    class Watched(AlignAtt):
        def write(self, step):
            writes, read = super().write(step), int(step.read)
            shares = step.attention()[:, -1, :read]
            assert float(shares.sum()) == pytest.approx(1, abs=1e-4)
            decisions.append((bool(writes), peer.alignatt_policy(rule, ["piece"], shares) == ["piece"]))
            return writes

    translator.translate([line], Watched(f=2), tokenized=True)
    assert set(decisions) == {(True, True), (False, False)}


def test_a_layers_shares_are_the_weights_of_its_values():
    torch.manual_seed(0)
    layer, states, keys_values = Layer(8, 8, 2, 0), torch.randn(3, 1, 8), torch.randn(3, 4, 16)
    keys_values[..., 8:] = torch.eye(4).repeat(1, 2)  # so each head's output is its own attention
    mask = prefix_mask(torch.tensor([[4], [2], [1]]), 4)
    heads = attend(layer.query(layer.attention_norm(states)), keys_values, 2, mask).view(3, 1, 2, 4)
    torch.testing.assert_close(layer.shares(states, mask, keys_values), heads.mean(2))


def test_beam_search_matches_one_without_caches(case):
    assert_follows_a_slow_beam(case)


def test_hmts_beam_search_matches_one_without_caches(untrained):
    assert_follows_a_slow_beam(untrained(architecture="hmt"), SlowHmt)


def assert_follows_a_slow_beam(case, decoder=Slow):
    width, end = 3, case.model.vocabularies.target.end
    case.model.network.target_embedding.weight.data[end] *= 2  # so that some translations end by themselves
    expected = []
    for line in LINES:
        slow = decoder(case.model, line)
        visible = len(slow.source(len(slow.words)))
        live, finished = [(0.0, [])], []
        while live:
            candidates = []
            for total, path in live:
                slow.pieces, slow.seen = path, [visible] * len(path)
                scores = enumerate(slow.predict(len(slow.words))[1].tolist())
                candidates += [(total + score, [*path, piece]) for piece, score in scores]
            kept = sorted(candidates, reverse=True)[: width - len(finished)]
            for _, path in kept:
                slow.pieces = path[:-1]
                path[-1] = end if slow.loops(path[-1], len(slow.words)) else path[-1]
            live = [each for each in kept if each[1][-1] != end and len(each[1]) < 3 * visible + 10]
            finished += [(total / len(path), path) for total, path in kept if (total, path) not in live]
        expected.append([piece for piece in max(finished)[1] if piece != end])
    assert [pieces for pieces, _ in decode(case, [f"consecutive:beam={width}"])] == expected


@pytest.mark.parametrize(("spec", "k"), [(None, 99), ("wait-k:k=2", 2)])
def test_a_score_sums_the_slow_decoders_log_probabilities(case, spec, k):
    targets, expected = ["die kugel hat die alte tür gefunden", "", "ein 字 wort", "es"], []
    for line, target in zip(LINES, targets, strict=True):
        slow, total = Slow(case.model, line), 0.0
        for piece in [*slow.vocabulary.encode(target.split()), slow.end]:
            read = len(slow.words) if piece == slow.end else min(k + slow.written, len(slow.words))
            slow.predict(read)
            total += float(slow.every[piece])
            slow.pieces.append(piece)
            slow.seen.append(len(slow.source(read)))
        expected.append(total)
    assert case.score(LINES, targets, spec, tokenized=True) == pytest.approx(expected, rel=1e-4)


def test_a_stream_releases_a_word_when_its_tokeniser_knows_that_it_is_finished(case):
    tokenizer, line = case.model.vocabularies.target, "the ball has found the old door"
    (reader,) = case.read(line, tokenized=True)
    case.engine().advance([hypothesis := Hypothesis(reader.source, parse_policy("wait-k:k=2"))])
    spelled = ""  # with each word's delay after it
    for piece, delay in zip(hypothesis.pieces, hypothesis.delays, strict=True):
        mark = f"/{delay} "
        spelled += (
            mark * int(tokenizer.starts_word[piece]) + tokenizer.texts[piece] + mark * int(tokenizer.ends_word[piece])
        )
    expected = [word for word in f"{spelled}/7".split() if word[0] != "/"]
    stream, released = case.stream("wait-k:k=2", tokenized=True), []
    for read, word in enumerate(line.split(), 1):
        words = stream.push(word, final=read == 7)
        assert all(each.delay == read and 0 < each.seconds < 60 for each in words)
        released += [f"{each}/{each.delay}" for each in words]
    assert released == expected and len(expected) > 3
    (whole,) = case.translate([line], "wait-k:k=2", tokenized=True)
    assert [*map("{}/{}".format, whole.text.split(), whole.delays)] == expected
