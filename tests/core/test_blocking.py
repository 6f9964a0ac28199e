import asyncio
import inspect
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import qoder_decisions as qd
from qoder_decisions import AsyncClient, Client

from ..marks import needs_posix
from ..support import ASK, ROOT, STATE, Review


def python(code):
    command = [sys.executable, "-c", f"from tests.support import *\n{inspect.cleandoc(code)}"]
    return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=60, cwd=ROOT)


def test_every_verb(service):
    service.add_session("sess_1")
    before = threading.active_count()
    with Client() as client:
        first = client.create(**ASK)
        with client.with_options(timeout=5) as view:
            second = view.decide(Review, state=STATE).decision
        assert client.retrieve(first.id) == client.wait(first.id) == first
        assert list(client.list(page_size=1)) == [second, first]
        assert [page.has_more for page in client.list(page_size=1).pages()] == [True, False]
        assert [session.id for session in client.list_sessions()] == ["sess_1"]
        assert [message.text for message in client.list_messages("sess_1")] == ["Hello."]
        assert next(client.follow(first.id)) == second
        with pytest.raises(qd.NotFoundError):
            client.retrieve("dec_missing")
        assert repr(client) == f"Client(base_url={service.base_url!r})"
    client.close()
    assert threading.active_count() <= before
    with pytest.raises(qd.ConfigurationError, match="closed"):
        client.create(**ASK)


def test_it_has_the_async_clients_settings():
    ours, theirs = (dict(inspect.signature(cls).parameters) for cls in (Client, AsyncClient))
    del theirs["http_session"], theirs["_transport"]
    assert ours == theirs


def test_threads_share_one_client(service):
    with service.blocking_client() as client, ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(lambda _: client.create(**ASK).id, range(40)))) == 40


async def test_it_works_under_a_running_loop_as_in_a_notebook(service):
    with Client() as client:
        assert client.create(**ASK).status == "completed"


@needs_posix
def test_forked_workers_use_their_parents_clients_and_none_needs_closing(service):
    result = python("""
        import multiprocessing, warnings
        from qoder_decisions import Client
        warnings.filterwarnings("ignore", ".*fork")
        blocking, awaited = Client(), AsyncClient()
        def work(_):
            return blocking.create(**ASK).status, asyncio.run(awaited.create(**ASK)).status
        work(0)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(set(pool.map(work, range(4))), work(0))
    """)
    both = ("completed", "completed")
    assert (result.stdout, result.stderr, service.evaluations) == (f"{{{both}}} {both}\n", "", 12)


def test_ctrl_c_cancels_the_background_call(service):
    service.latency, service.cancel_on_disconnect = 600, True
    result = python("""
        import signal, threading
        from qoder_decisions import Client
        signal.signal(signal.SIGINT, signal.default_int_handler)
        client = Client()
        def interrupt():
            block_until(lambda: list(client.list()))
            signal.raise_signal(signal.SIGINT)
        threading.Thread(target=interrupt).start()
        try:
            client.create(**ASK)
        except KeyboardInterrupt:
            block_until(lambda: next(iter(client.list())).error)
            print(next(iter(client.list())).error.code)
    """)
    assert (result.stdout, result.stderr) == ("decision_cancelled\n", "")


def test_hooks_and_a_provider_run_in_the_callers_thread_with_no_loop(service):
    tenant, seen = threading.local(), []

    class Tokens:
        def get_token(self):
            with pytest.raises(RuntimeError, match="no running event loop"):
                asyncio.get_running_loop()
            return tenant.name

    def work(name):
        tenant.name = name
        view = client.with_options(on_finish=lambda _: seen.append((name, tenant.name)))
        decision = view.create(**ASK)
        assert (name, name) in seen
        return list(client.list()) == [decision]

    with Client(token=Tokens()) as client, ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, [f"tenant-{number}" for number in range(12)]))


def test_a_hook_may_use_the_client(service):
    read = []
    with Client(
        on_finish=lambda finish: read.append(client.retrieve(finish.decision.id))
    ) as client:
        assert [client.create(**ASK)] == read
