import asyncio
import json
import socket
import time
from contextlib import ExitStack
from urllib.parse import urlencode

import httpx
import numpy as np
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from mmsimt import Translator
from mmsimt.decoding.stream import Stream
from mmsimt.serving.batcher import Batcher

LINE = "The ball has found the old door."
JSON = {"content-type": "application/json"}


def stream(address, origin=None, **options):
    return connect(f"ws://{address}/stream?{urlencode(options)}", origin=origin, proxy=None)


def request(address, path, method="POST", **arguments):
    with httpx.Client(trust_env=False, verify=False, timeout=60) as client:
        return client.request(method, f"http://{address}{path}", **arguments)


def push(client, text, final=False):
    client.send(json.dumps({"text": text, "final": final}))
    return json.loads(client.recv(60))


def refusal(client):
    """The server's last message, and the code that it closed with."""
    problem = json.loads(client.recv(60))["error"]
    with pytest.raises(ConnectionClosed):
        client.recv(60)
    return problem, client.close_code


def wait_for_streams(address, count):
    for _ in range(3000):
        if request(address, "/health", "GET").json()["streams"] == count:
            return
        time.sleep(0.02)
    raise AssertionError(f"The server never had {count} streams")


def test_many_streams_get_their_own_words_and_delays(address, served, shapes):
    lines = (shapes / "test.en").read_text().splitlines()[:24]
    policies = ["gsimt", "wait-k:k=1", "adaptive-wait-k", "consecutive"] * 6
    with ExitStack() as stack:
        clients = [stack.enter_context(stream(address, policy=policy, tokenized=True)) for policy in policies]
        for place in range(8):
            for client, line in zip(clients, lines, strict=True):
                client.send(json.dumps({"text": line.split()[place], "final": place == 7}))
        for client, line, policy in zip(clients, lines, policies, strict=True):
            answers = [json.loads(client.recv(60)) for _ in range(8)]
            (result,) = served.translate([line], policy, tokenized=True)
            assert [word for answer in answers for word in answer["words"]] == result.text.split()
            assert [delay for answer in answers for delay in answer["delays"]] == result.delays
            assert [(answer["read"], answer["final"]) for answer in answers] == [(n, n == 8) for n in range(1, 9)]
    wait_for_streams(address, 0)


def test_streams_share_steps_and_a_long_one_holds_up_no_other(untrained):
    translator = untrained()
    engine, sizes, finished = translator.engine(), [], []
    predict = engine.backend.predict
    engine.backend.predict = lambda rows, closed: sizes.append(len(rows)) or predict(rows)

    async def speak(batcher, line):
        own = Stream(engine, translator.policy("wait-k:k=1"), None, True)
        own.feed(line)
        await batcher.translate(own)
        finished.append(line)

    async def everyone():
        batcher = Batcher(engine)
        await asyncio.gather(*(speak(batcher, line) for line in ["the " * 40] + ["cup"] * 9))

    asyncio.run(everyone())
    assert sizes[0] == 10 and finished[:9] == ["cup"] * 9


@pytest.mark.parametrize("architecture", ["transformer", "gru"])
def test_warming_up_leaves_room_and_no_trace(untrained, architecture):
    translator = untrained(architecture=architecture, fusion="attention", image_dropout=0.0)
    engine, regions = translator.engine(), np.ones((3, translator.model.card.detector.width))
    Batcher(engine).warm_up(8)
    assert engine.backend._row_places.count == 8 and not engine.backend._rows
    words = Stream(engine, translator.policy(None), regions, False).push(LINE, final=True)
    assert words == translator.translate([LINE], images=[regions])[0].text.split()


def test_a_failed_step_is_passed_to_those_who_wait(translator):
    engine = translator.engine()
    engine.backend.predict = lambda rows, closed: 1 / 0
    own = Stream(engine, translator.policy(None), None, False)
    own.feed(LINE, final=True)
    with pytest.raises(ZeroDivisionError):
        asyncio.run(Batcher(engine).translate(own))


def test_a_long_message_is_segmented_as_a_stream_of_its_words(address, served, shapes):
    text = " ".join((shapes / "test.en").read_text().splitlines()[:30]).replace(" .", "")
    own = served.stream(segment=True)
    with stream(address, segment=True) as client:
        answer = push(client, text, final=True)
    ends = answer.pop("ends")
    assert [word for end in ends for word in end["words"]] == answer["words"] and len(ends) == 30
    assert answer == {"words": own.push(text, final=True), "delays": own.delays, "read": 210, "final": True}


def test_whole_sentences_with_an_image(address, served, shapes):
    path = shapes / "images" / "test-0.png"
    found = request(address, "/images", content=path.read_bytes()).json()
    assert [region["box"] for region in found["regions"]] == served.detect(path).boxes.tolist()
    body = {"sentences": [LINE, ""], "policy": "consecutive:beam=3", "image": found["image"]}
    results = served.translate(body["sentences"], body["policy"], [path, path])
    expected = [{"text": result.text, "delays": result.delays} for result in results]
    assert request(address, "/translate", json=body).json() == {"translations": expected}
    with stream(address, image=found["image"]) as client:
        assert push(client, LINE, final=True)["words"] == served.stream(image=path).push(LINE, final=True)


def test_the_least_used_image_is_forgotten(start, shapes):
    address, content = start(images=1), (shapes / "images" / "test-0.png").read_bytes()
    names = [request(address, "/images", content=content).json()["image"] for _ in range(2)]
    answers = [request(address, "/translate", json={"sentences": [LINE], "image": name}) for name in names]
    assert [answer.status_code for answer in answers] == [422, 200]


@pytest.mark.parametrize(
    ("path", "arguments", "status", "message"),
    [
        ("/translate", {"json": {"sentences": LINE}}, 422, "body.sentences"),
        ("/translate", {"json": {"sentences": [LINE], "policy": "my.Policy"}}, 422, "--plugin my"),
        ("/translate", {"json": {"sentences": [LINE], "policy": "consecutive:beam=6"}}, 422, "limit of 5"),
        ("/translate", {"json": {"sentences": [LINE, "the " * 200]}}, 422, "160 subwords. It is number 2"),
        ("/translate", {"json": {"sentences": ["the " * 100] * 50}}, 422, "limit of 4,096"),
        ("/translate", {"json": {"sentences": [LINE], "image": "picture.png"}}, 422, "does not have this image"),
        ("/translate", {"content": rb'{"sentences": ["\ud800"]}', "headers": JSON}, 422, "body"),
        ("/translate", {"json": {"sentences": ["x" * 70_000]}}, 413, "Too Large"),
        ("/images", {"content": b"not a picture"}, 422, "Cannot read the image"),
        ("/images", {"content": bytes((8 << 20) + 1)}, 413, "Too Large"),
        ("/translate", {"headers": {"origin": "http://other.example"}}, 403, "other sites"),
        ("/translate", {"headers": {"host": "other.example"}}, 400, "host"),
    ],
)
def test_a_bad_request_gets_one_message(address, path, arguments, status, message):
    answer = request(address, path, **arguments)
    assert answer.status_code == status and message in answer.text


@pytest.mark.parametrize(
    ("options", "sent", "message"),
    [
        ({"policy": "examples.settled.Settled"}, None, "--plugin examples.settled"),
        ({"policy": "consecutive:beam=2"}, None, "limit of 1"),
        ({"policy": f"adaptive-wait-k:k_max={10**6}"}, None, "k_max is past the limit"),
        ({"policy": "rl"}, None, "no agent head"),
        ({"polcy": "gsimt"}, None, "polcy"),
        ({}, "the ball", "Invalid JSON"),
        ({}, b"\x00", "JSON as text"),
        ({}, r'{"text": "\ud800"}', "Invalid JSON"),
        ({}, '{"text": 3}', "text: "),
        ({}, json.dumps({"text": "x" * 1001}), "1,000 characters"),
        ({}, json.dumps({"text": "the " * 200}), "segment"),
    ],
)
def test_a_bad_stream_is_closed_and_harms_no_other(address, served, options, sent, message):
    with stream(address) as good:
        words = push(good, "The ball has found")["words"]
        with stream(address, **options) as bad:
            if sent:
                bad.send(sent)
            problem, code = refusal(bad)
        words += push(good, "the old door.", final=True)["words"]
    assert message in problem and code == 1008
    assert words == served.translate([LINE])[0].text.split()


def test_a_client_that_is_deaf_or_gone_harms_no_other(address, served):
    with stream(address) as deaf, stream(address) as gone:
        for client in [deaf] * 50 + [gone] * 5:
            client.send(json.dumps({"text": LINE, "final": True}))
        gone.socket.shutdown(socket.SHUT_RDWR)
        with stream(address) as good:
            assert push(good, LINE, final=True)["words"] == served.translate([LINE])[0].text.split()
        wait_for_streams(address, 1)
        assert len({deaf.recv(60) for _ in range(50)}) == 1


def test_a_message_past_the_limit_closes_the_stream(address):
    with stream(address) as client, pytest.raises(ConnectionClosed) as closed:
        assert "4,096 bytes" in push(client, "the " * 1100)["error"]
        client.recv()
    assert closed.value.rcvd.code == 1009


def test_only_the_servers_own_page_may_open_a_stream(address):
    with stream(address, origin=f"http://{address}") as client:
        assert push(client, "The")["read"] == 1
    for origin in ("http://other.example", "http://127.0.0.1:1", "null"):
        with pytest.raises(InvalidStatus, match="403"), stream(address, origin=origin):
            pass


def test_the_limits_on_streams_and_requests(start):
    address = start(streams=1, jobs=0)
    with stream(address) as first:
        push(first, "The")
        with stream(address) as second:
            assert refusal(second) == ("The server is at its limit of 1 streams. Try again soon.", 1013)
    wait_for_streams(address, 0)
    assert request(address, "/translate", json={"sentences": [LINE]}).status_code == 503
    assert request(start(requests=0), "/health", "GET").status_code == 503


def test_idle_streams_and_stalled_uploads_are_closed(start):
    address = start(idle_seconds=0.05, upload_seconds=0.05)
    with stream(address) as client:
        assert refusal(client) == ("Idle for 0.05 seconds", 1001)
    with socket.create_connection(("127.0.0.1", int(address.partition(":")[2])), 60) as client:
        client.sendall(b"POST /images HTTP/1.1\r\nHost: localhost\r\nContent-Length: 10\r\n\r\nabc")
        assert client.recv(100).startswith(b"HTTP/1.1 408")


def test_openapi_describes_the_routes(address):
    assert set(request(address, "/openapi.json", "GET").json()["paths"]) == {"/health", "/translate", "/images"}


def test_a_port_in_use_is_one_message(command, tiny_model, address):
    result = command("serve", tiny_model, "--port", address.partition(":")[2])
    assert result.returncode == 1 and result.stderr.startswith(f"Error: Cannot listen on {address}")


def test_the_pairs_of_a_model_share_its_network(command, monkeypatch):
    offers = []
    monkeypatch.setattr("mmsimt.serving.server.serve", lambda given, *_: offers.extend(given))
    command("serve", "multi30k", "--device", "cpu")
    assert len(offers) > 1 and len({id(offer.translator.model.network) for offer in offers}) == 1
    last = offers[-1]
    assert last.translator.translate([LINE]) == Translator.load(last.name, "cpu").translate([LINE])
