import json

import numpy as np
import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from mmsimt import Cascade, Recognizer, Translator
from mmsimt.stages.base import joined


@pytest.fixture
def hearing(start, recognizer, monkeypatch):
    loaded = []
    monkeypatch.setattr(Recognizer, "load", lambda *arguments: loaded.append(arguments) or recognizer)
    yield start(audio_streams=2)
    assert len(loaded) == 1


def test_two_clients_share_a_recogniser_and_get_what_a_file_gives(hearing, served, recognizer, speech):
    content = (32768 * speech.samples).astype("<i2").tobytes()
    messages = [*(content[start : start + 16_000] for start in range(0, len(content), 16_000)), '{"final": true}']
    with (
        connect(f"ws://{hearing}/stream?audio=true") as one,
        connect(f"ws://{hearing}/stream?audio=true&translate=false") as two,
    ):
        answers = []
        for message in messages:
            one.send(message)
            two.send(message)
            answers.append([json.loads(client.recv()) for client in (one, two)])
        with connect(f"ws://{hearing}/stream?audio=true") as third:
            assert "limit of 2 streams of audio" in json.loads(third.recv())["error"]
    expected = joined(Cascade(recognizer, served).translate(speech.talk))
    assert [word for answer, _ in answers for word in answer["words"]] == expected.words
    assert [delay for answer, _ in answers for delay in answer["delays"]] == [word.delay for word in expected.words]
    assert [word for _, answer in answers for word in answer["words"]] == expected.heard
    assert sum(len(answer["ends"]) for answer, _ in answers) == 2


def test_wrong_audio_is_refused(hearing):
    cases = [("audio=true", b"odd", 1008), ("audio=true", '{"text": "a"}', 1008), ("", b"ab", 1008)]
    for query, message, code in [*cases, ("audio=true", np.zeros(70_000, "<i2").tobytes(), 1009)]:
        with connect(f"ws://{hearing}/stream?{query}") as client, pytest.raises(ConnectionClosed) as closed:
            client.send(message)
            assert "error" in json.loads(client.recv())
            client.recv()
        assert closed.value.rcvd.code == code


def test_a_transcript_needs_no_image_where_the_model_does(start, demo_run, recognizer, monkeypatch):
    monkeypatch.setattr(Recognizer, "load", lambda *_: recognizer)
    address = start(Translator.load(demo_run / "models/dec-od", "cpu"))
    with connect(f"ws://{address}/stream?audio=true") as client:
        assert "needs an image" in json.loads(client.recv())["error"]
    with connect(f"ws://{address}/stream?audio=true&translate=false") as client:
        client.send('{"final": true}')
        assert json.loads(client.recv())["final"]
