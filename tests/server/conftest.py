"""A real server on a real model, in this process so that tests can watch and hold its engine."""

import threading
import warnings
from contextlib import closing, contextmanager

import httpx
import openai
import pytest

from byheart.config.settings import Settings
from byheart.decoding.request import Request
from byheart.runtime.language import Runtime
from byheart.runtime.models import ModelInfo
from byheart.runtime.pool import ServedModel
from byheart.server.lifecycle import HttpThread
from byheart.server.listener import listen
from byheart.server.service import Service

PATIENCE = 60  # seconds; only a failing test waits this long


@pytest.fixture(autouse=True)
def allow_legacy_completions():
    """The openai client warns on each call to /v1/completions."""
    warnings.filterwarnings("ignore", "deprecated$", DeprecationWarning)


@pytest.fixture(autouse=True)
def skip_same_bits_on_llamacpp(request):
    """With BYHEART_BACKEND=llamacpp, every model here is run by that backend."""
    if request.node.get_closest_marker("same_bits") and Settings().backend == "llamacpp":
        pytest.skip("identical bits are the native backend's promise alone")


@pytest.fixture(scope="session")
def runtime(home, smollm2):
    with closing(Runtime("smollm2-135m", Settings(home=home, ctx_size=4608, parallel=8))) as runtime:
        yield runtime


def as_served(runtime):
    if isinstance(runtime, ServedModel):
        return runtime
    kind = "language" if isinstance(runtime, Runtime) else "encoder"
    return ServedModel([runtime.name], [], ModelInfo(runtime.name, kind, runtime.context, 0), lambda: runtime)


@pytest.fixture(scope="session")
def start_server(tmp_path_factory):
    @contextmanager
    def start(runtimes, **settings):
        """Takes a runtime, a ServedModel or a list of them, or None for a server that is still loading."""
        service = Service(Settings(**{"home": tmp_path_factory.mktemp("home")} | settings))
        if runtimes is not None:
            service.models.open(
                [as_served(one) for one in (runtimes if isinstance(runtimes, list) else [runtimes])]
            )
        with listen("127.0.0.1", 0) as listener:
            server = HttpThread(service, listener)
            try:
                with httpx.Client(base_url=server.url, timeout=PATIENCE, trust_env=False) as client:
                    client.service = service
                    yield client
            finally:
                server.stop(PATIENCE)

    return start


@pytest.fixture(scope="session")
def http(start_server, runtime):
    with start_server(runtime) as client:
        yield client


@pytest.fixture(scope="session")
def client(http):
    url = http.base_url.join("/v1")
    with openai.OpenAI(base_url=str(url), api_key="none", max_retries=0, timeout=PATIENCE) as client:
        yield client


@pytest.fixture
def engine_held(runtime):
    """A context in which the engine takes requests but makes no step."""

    @contextmanager
    def hold():
        held, released = threading.Event(), threading.Event()

        def block(event):
            held.set()
            released.wait(PATIENCE)

        runtime.engine.submit(Request(prompt=[1], max_tokens=1), block)
        assert held.wait(PATIENCE)
        try:
            yield
        finally:
            released.set()

    return hold
