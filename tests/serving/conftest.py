import socket
import threading
from contextlib import ExitStack, contextmanager

import pytest

from mmsimt import Translator
from mmsimt.serving.limits import Limits
from mmsimt.serving.offers import Offer
from mmsimt.serving.server import create_server
from mmsimt.serving.service import Service


@pytest.fixture(scope="session")
def served(segmenting_model):
    return Translator.load(segmenting_model, "cpu")


@contextmanager
def running(translator, others=(), recognizer=None, port=0, **limits):
    server = create_server(Service([Offer("first", translator), *others], Limits(**limits), recognizer))
    with socket.create_server(("127.0.0.1", port)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        thread.start()
        try:
            yield address
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="module")
def address(served):
    """Of a server with the usual limits."""
    with running(served) as address:
        yield address


@pytest.fixture
def start(served):
    """Starts a server with other limits, or another translator."""
    with ExitStack() as servers:
        yield lambda translator=served, **limits: servers.enter_context(running(translator, **limits))


@pytest.fixture
def serving():
    """For a test that stops its server and starts it again."""
    return running
