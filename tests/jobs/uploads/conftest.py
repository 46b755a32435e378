"""Uploads are tested as clients use them, through a server."""

import pytest

from tests.jobs.uploads.helpers import client_of
from tests.server.conftest import runtime, start_server  # noqa: F401 (fixtures)


@pytest.fixture
def http(start_server, runtime):  # noqa: F811
    """Each test has a home of its own."""
    with start_server(runtime) as http:
        yield http


@pytest.fixture
def client(http):
    with client_of(http) as client:
        yield client
