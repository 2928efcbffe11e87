"""The stages after the recogniser."""

from types import SimpleNamespace

import numpy as np
import pytest

from mmsimt.stages.base import Clock, Stretch, joined, sentences
from mmsimt.stages.speaker import Speaker
from mmsimt.stages.subtitles import subtitles
from mmsimt.stages.text import SentenceEnds
from mmsimt.stages.voices import load_voice


def heard(text, start=0, ends=False):
    words = text.split()
    return Stretch(words, ends, words, [start + 400 * place for place in range(len(words))])


def test_sentences_end_at_punctuation_at_a_long_pause_and_at_a_length():
    stage = SentenceEnds("en", Clock())
    assert joined(stage.push([heard("He left the U.S.")])).words == ["He", "left", "the"]
    found = stage.push([heard("She stayed. And then", 2000), Stretch(ends_sentence=True), heard("on " * 70, ends=True)])
    assert [len(each.words) for each in sentences(found)] == [1, 2, 2, 60, 10]
    assert joined(found).spoken[:3] == [1200, 2000, 2400]


def test_subtitles_follow_the_speech_and_keep_markup_as_text():
    spoken = [heard("Tom & <b>Jerry</b> --> run", 3_599_500), heard("word " * 20, 3_601_000)]
    assert "".join(subtitles(spoken, " ", vtt=True)) == (
        "WEBVTT\n\n1\n00:59:59.500 --> 01:00:01.000\nTom &amp; &lt;b&gt;Jerry&lt;/b&gt; --&gt; run\n\n"
        f"2\n01:00:01.000 --> 01:00:07.915\n{'word ' * 7}word\n{'word ' * 7}word\n\n"
        "3\n01:00:07.915 --> 01:00:09.600\nword word word word\n\n"
    )
    assert next(subtitles(spoken, " ", vtt=False)) == "1\n00:59:59,500 --> 01:00:01,000\nTom & ‹b›Jerry‹/b› --› run\n\n"


class Counting:
    """A word takes it 0.6 seconds."""

    rate = 1000

    def __init__(self):
        self.said = []

    def say(self, before, words, after, speed):
        self.said.append((*before, "|", *words, "|", *after))
        return np.ones(round(600 * len(words[0].split()) / speed), np.int16)


def test_the_speaker_starts_at_once_looks_ahead_and_keeps_up():
    voice, clock, sound = Counting(), SimpleNamespace(now=1000, received=1000), []
    speaker = Speaker(voice, sound.append, clock)
    assert [word.seconds for word in joined(speaker.push([heard("a b c")])).words] == [0, 0]
    assert speaker.push([heard("d")]) == []
    speaker.push([heard("e")])
    assert voice.said == [("|", "a b", "|", "c"), ("a b", "|", "c", "|", "d e")]
    for _ in range(200):  # at its own pace, it would fall 80 seconds behind
        clock.now = clock.received = clock.now + 800
        speaker.push([heard("f g")])
    speaker.push([], final=True)
    assert 0 < sum(map(len, sound)) - clock.now < 5000


@pytest.mark.parametrize("language", ["en", "de"])
def test_a_voice_says_only_the_words_between_their_neighbours(language):
    voice = load_voice(None, language)
    whole = voice.say([], ["Anna Monika Barbara Susanna"], [], 1)
    first, second = voice.say([], ["Anna Monika"], ["Barbara"], 1), voice.say(["Monika"], ["Barbara Susanna"], [], 1)
    assert len(first) + len(second) == pytest.approx(len(whole), rel=0.25)
    assert 0.25 < len(first) / len(whole) < 0.6 and np.abs(first).max() > 1000
    assert len(voice.say([], ["Anna Monika Barbara Susanna"], [], 1.8)) < 0.85 * len(whole)
