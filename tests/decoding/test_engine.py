"""The engine against a slow decoder that keeps no cache and is never shown an unread word."""

import itertools
import math
import re

import numpy as np
import pytest
import torch

from mmsimt.data.subwords import END
from mmsimt.decoding.engine import Engine
from mmsimt.decoding.streams import Hypothesis, Source
from mmsimt.policies import parse_policy

LINES = ["the ball has found the old door .", "box", "unseen wörds arrive in many pieces", "the spike pulls it"]
ARCHITECTURES = [
    {"architecture": "transformer"},
    {"architecture": "transformer", "fusion": "concat"},
    {"architecture": "transformer", "fusion": "attention"},
    {"architecture": "gru"},
    {"architecture": "gru", "fusion": "attention"},
    {"architecture": "gru", "fusion": "encoder"},
]


class Slow:
    def __init__(self, model, line, regions=None):
        self.network = model.network
        self.words = [model.vocabularies.source.encode([word]) for word in line.split()]
        self.vocabulary = model.vocabularies.target
        self.ends_word = model.vocabularies.target.ends_word
        self.pieces, self.seen, self.delays = [], [], []
        self.image = {}
        if regions is not None:
            padded = torch.nn.functional.pad(torch.from_numpy(regions), (0, 0, 0, 1))
            self.image = self.network.see(padded[None], torch.tensor([len(regions)]))

    def source(self, read):
        return [*itertools.chain(*self.words[:read]), *[END] * (read == len(self.words))]

    @torch.no_grad()
    def predict(self, read):
        """The state, and the log-probabilities of the pieces that may be written."""
        source = self.source(read)
        memory = self.network.encode(torch.tensor([source]), self.image)
        previous, visible = torch.tensor([[END, *self.pieces]]), torch.tensor([[*self.seen, len(source)]])
        state = self.network.path_states(memory, self.image, previous, visible)[0, -1]
        log_probs = (self.network.target_embedding.weight @ self.network.readout(state)).log_softmax(0)
        self.wants_to_end = log_probs[END:].argmax() == 0
        log_probs[: END + (read < len(self.words))] = -math.inf
        return state, log_probs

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
            written = int(self.ends_word[self.pieces].sum())
            context = read if read == whole else rule(self, read, written)
            if read < whole and (capped or context is None):
                read += 1
                continue
            piece = int(self.predict(context)[1].argmax())
            others = [each for each in self.predict(read)[1].topk(8).indices.tolist() if not self.loops(each, read)]
            after_stop = bool(self.pieces) and self.pieces[-1] in self.vocabulary.stops
            if read < whole and after_stop and (self.loops(piece, read) or self.wants_to_end):
                read += 1
                continue
            if piece != END and self.loops(piece, read):
                piece, diverted = END if diverted or after_stop else others[0], read == whole
            if capped or piece == END:
                return self.pieces, self.delays
            self.pieces.append(piece)
            self.seen.append(len(self.source(context)))
            self.delays.append(read)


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
    engine, vocabulary = Engine(translator.model), translator.model.vocabularies.source
    sources = [Source(regions) for regions in images(translator.model)]
    hypotheses = [Hypothesis(source, parse_policy(spec)) for spec in specs for source in sources]
    stride = 1 if word_by_word else 100
    for start in range(0, 10, stride):
        for source, words in zip(sources, map(str.split, LINES), strict=True):
            if units := [vocabulary.encode([word]) for word in words[start : start + stride]]:
                source.extend(units, final=start + stride >= len(words))
        engine.advance(hypotheses)
    assert all(hypothesis.done for hypothesis in hypotheses)
    return [(hypothesis.pieces, hypothesis.delays) for hypothesis in hypotheses]


@pytest.mark.parametrize("architecture", ARCHITECTURES, ids=lambda each: "-".join(each.values()))
def test_all_policies_in_one_batch_match_the_slow_decoder(untrained, architecture):
    translator = untrained(**architecture)
    model = translator.model
    pair = model.direction.model_copy(update={"length_ratio": 0.25})
    model.card = model.card.model_copy(update={"pairs": (pair,)})
    rules = RULES if "fusion" not in architecture else {"wait-k:k=2": wait_2}
    expected = [
        Slow(model, line, regions).decode(rule)
        for rule in rules.values()
        for line, regions in zip(LINES, images(model), strict=True)
    ]
    assert len({tuple(pieces) for pieces, _ in expected}) > len(rules)
    assert decode(translator, rules) == expected
    assert decode(translator, rules, word_by_word=True) == expected


@pytest.mark.parametrize("spec", ["rl", "meaningful-unit:threshold=0.3", "wait-if-diff:delta=2", "consecutive:beam=3"])
@pytest.mark.parametrize("architecture", ["transformer", "gru"])
def test_words_that_have_not_arrived_change_nothing(untrained, architecture, spec):
    translator = untrained(architecture=architecture)
    assert decode(translator, [spec], word_by_word=True) == decode(translator, [spec])


@pytest.mark.parametrize("architecture", ["transformer", "gru"])
def test_beam_search_matches_one_without_caches(untrained, architecture):
    translator, width = untrained(architecture=architecture), 3
    translator.model.network.target_embedding.weight.data[END] *= 2  # so that some translations end by themselves
    expected = []
    for line in LINES:
        slow = Slow(translator.model, line)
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
                path[-1] = END if slow.loops(path[-1], len(slow.words)) else path[-1]
            live = [each for each in kept if each[1][-1] != END and len(each[1]) < 3 * visible + 10]
            finished += [(total / len(path), path) for total, path in kept if (total, path) not in live]
        expected.append([piece for piece in max(finished)[1] if piece != END])
    assert [pieces for pieces, _ in decode(translator, [f"consecutive:beam={width}"])] == expected
