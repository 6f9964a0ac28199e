import gc
import os
import random
import sys
from types import SimpleNamespace

import aioresponses.core
import pytest
from aiohttp import ClientResponse, StreamReader
from hypothesis import HealthCheck, settings

from qoder_decisions import _retry
from qoder_decisions.testing import Emulator

from .support import NOWHERE, QUICK, ScriptedServer

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--live", action="store_true", help="Run the contract suite against the paid service."
    )


def pytest_configure(config):
    """Keep every test, and every process that one starts, off the network."""
    os.environ.update(
        OPENAI_AGENTS_DISABLE_TRACING="1",
        LANGSMITH_TRACING="false",
        LANGCHAIN_TRACING_V2="false",
        OTEL_SDK_DISABLED="true",
        PYDANTIC_AI_NO_BANNER="1",
        PYTHONIOENCODING="utf-8",
        PYRIGHT_PYTHON_IGNORE_WARNINGS="1",  # Or it looks for a newer version.
    )
    # Hypothesis cannot see a reference from an object that `gc.freeze` has hidden.
    config.addinivalue_line("filterwarnings", "ignore:It looks like `register_random` was passed")


def pytest_collection_finish():
    gc.freeze()  # Or each full collection goes through every imported framework again.
    gc.set_threshold(20_000)


@pytest.hookimpl(wrapper=True)
def pytest_pyfunc_call(pyfuncitem):
    """In an xdist worker, `no_cover` pauses only one of pytest-cov's two tracers."""
    if not pyfuncitem.get_closest_marker("no_cover"):
        return (yield)
    tracer = sys.gettrace()
    sys.settrace(None)
    try:
        return (yield)
    finally:
        sys.settrace(tracer)


@pytest.fixture(autouse=True)
def clean_environment(request, monkeypatch):
    monkeypatch.setattr(_retry, "_random", random.Random(0))
    if request.config.option.live and request.node.get_closest_marker("contract"):
        return
    for name in list(os.environ):
        if name.startswith("QODER_") or name in ("FORCE_COLOR", "COLUMNS"):
            monkeypatch.delenv(name)
    for name in "http_proxy", "https_proxy", "all_proxy", "no_proxy":
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    monkeypatch.setenv("QODER_FORWARD_BASE_URL", NOWHERE)


@pytest.fixture
async def emulator():
    async with Emulator() as emulator:
        yield emulator


@pytest.fixture
async def client(emulator):
    async with emulator.client(retry=QUICK) as client:
        yield client


@pytest.fixture
def service(monkeypatch):
    """An emulator in its own thread, which the environment points to."""
    with Emulator() as emulator:
        monkeypatch.setenv("QODER_FORWARD_BASE_URL", emulator.base_url)
        monkeypatch.setenv("QODER_ACCESS_TOKEN", "emulator-token")
        yield emulator


@pytest.fixture
async def server():
    async with ScriptedServer() as server:
        yield server


@pytest.fixture
def mocked(monkeypatch):
    """aioresponses, with the two things that it lacks for aiohttp 3.14."""

    class Response(ClientResponse):
        def __init__(self, *args, **kwargs):
            if "stream_writer" in ClientResponse.__init__.__code__.co_varnames:
                kwargs["stream_writer"] = SimpleNamespace(output_size=0)
            super().__init__(*args, **kwargs)

    def reader(loop):
        def ignore(*_, **__):
            pass

        protocol = SimpleNamespace(
            pause_reading=ignore, resume_reading=ignore, _reading_paused=False, connected=True
        )
        return StreamReader(protocol, limit=1 << 16, loop=loop)

    monkeypatch.setattr(aioresponses.core, "ClientResponse", Response)
    monkeypatch.setattr(aioresponses.core, "stream_reader_factory", reader)
    with aioresponses.core.aioresponses() as mock:
        yield mock


@pytest.fixture
def unpaced(monkeypatch):
    """Skip the seconds in which a job feels its way up to speed, or back to it."""
    monkeypatch.setattr("qoder_decisions._throttle.rate._FIRST_RATE", 2000.0)
    monkeypatch.setattr("qoder_decisions._throttle.concurrency._FIRST_LIMIT", 2000)
    monkeypatch.setattr("qoder_decisions._throttle.rate._LEAST_RATE", 500.0)
