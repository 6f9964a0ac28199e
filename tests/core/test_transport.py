"""Connections, proxies, limits and the client's life, on real sockets."""

import asyncio
import gc
import gzip
import logging
import pickle
import ssl
import subprocess
import sys
import traceback

import aiohttp
import pytest
import trustme
from aiohttp import web

import qoder_decisions as qd
from qoder_decisions import AsyncClient, RetryPolicy
from qoder_decisions._http import transport

from ..marks import needs_posix
from ..support import ASK, NOWHERE, ROOT, TOKEN, hanging, page, record, replying, until

ONCE = RetryPolicy(max_resends=0)


@pytest.mark.parametrize("fault", ["lose_request", "lose_reply", "cut_reply", "disconnect"])
async def test_a_kept_alive_connection_that_breaks_costs_nothing(emulator, client, fault):
    await client.create(**ASK)
    emulator.inject(fault)
    await client.create(**ASK)
    assert (emulator.creates, emulator.evaluations) == (3, 2)


async def test_more_than_a_hundred_calls_are_in_flight_at_once(server):
    async def when_all_have_come(_):
        await until(lambda: len(server.requests) == 300)
        return web.json_response(record())

    server.replies = [when_all_have_come]
    async with server.client(retry=ONCE) as client:
        assert len(await asyncio.gather(*(client.create(**ASK) for _ in range(300)))) == 300


@pytest.mark.parametrize("borrowed", [False, True])
async def test_queueing_counts_toward_the_deadline_but_not_the_attempt(server, borrowed):
    server.replies = [hanging, record()]
    async with (
        aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=1)) as session,
        server.client(
            **{"http_session": session} if borrowed else {"max_connections": 1}
        ) as client,
    ):
        first = asyncio.create_task(client.create(**ASK))
        await until(lambda: server.requests)
        hasty = client.with_options(retry=RetryPolicy(max_resends=0, attempt_timeout=0.4))
        queued = asyncio.create_task(hasty.create(**ASK))
        with pytest.raises(qd.DeadlineExceededError):
            await hasty.create(**ASK, timeout=0.5)
        first.cancel()
        assert (await queued).id == "dec_1"
    assert len(server.requests) == 2


async def test_a_body_that_stalls_meets_the_attempts_limit(server):
    async def stalling(request):
        await web.StreamResponse().prepare(request)
        await hanging(request)

    server.replies = [record(), stalling]
    async with server.client(retry=RetryPolicy(max_resends=0, attempt_timeout=0.3)) as client:
        await client.create(**ASK)
        with pytest.raises(qd.TransportError, match="Timeout"):
            await client.create(**ASK)
        with pytest.raises(qd.DeadlineExceededError):
            await client.create(**ASK, timeout=0.01)


@pytest.mark.parametrize("status", [301, 302, 307, 308])
async def test_no_redirect_is_followed(server, status):
    server.replies = [replying(status, Location=f"{server.url}/elsewhere")]
    async with server.client() as client:
        with pytest.raises(qd.UnexpectedReplyError, match="/elsewhere"):
            await client.create(**ASK)
    assert len(server.requests) == 1


async def test_decoded_bytes_are_capped(server):
    server.replies = [replying(200, gzip.compress(b" " * (50 << 20)), Content_Encoding="gzip")]
    async with server.client(retry=ONCE) as client:
        with pytest.raises(qd.TransportError, match="limit of 8 MiB"):
            await client.create(**ASK)


async def test_the_cap_leaves_room_for_a_page_of_large_records(server):
    large = record(questions=[qd.yes_no("x" * 1_000_000).to_dict()])
    server.replies = [page([large] * 20)]
    async with server.client() as client:
        assert len([decision async for decision in client.list(page_size=20)]) == 20


async def test_proxy_variables_are_honoured_and_netrc_is_not(
    server, emulator, monkeypatch, tmp_path
):
    (tmp_path / "netrc").write_text("default login a password b", "utf-8")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("HTTP_PROXY", server.url.removeprefix("http://"))
    async with emulator.client() as client:
        await client.create(**ASK)
    assert (server.requests[0].headers["Authorization"], emulator.creates) == (
        "Bearer emulator-token",
        0,
    )
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    async with emulator.client() as client:
        await client.create(**ASK)
    assert (len(server.requests), emulator.creates) == (1, 1)


async def test_https_goes_through_a_tunnel_that_never_sees_the_token(server, monkeypatch):
    async def refuse(reader, writer):
        seen.append(await reader.readuntil(b"\r\n\r\n"))
        writer.write(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")
        writer.close()

    seen = []
    async with await asyncio.start_server(refuse, "127.0.0.1") as proxy:
        port = proxy.sockets[0].getsockname()[1]
        monkeypatch.setenv("HTTPS_PROXY", f"http://user:hunter2@127.0.0.1:{port}")
        async with server.client(base_url="https://127.0.0.1:1", retry=ONCE) as client:
            with pytest.raises(qd.TransportError, match="403") as raised:
                await client.create(**ASK)
    assert seen[0].startswith(b"CONNECT 127.0.0.1:1 ")
    assert TOKEN.encode() not in seen[0]
    assert "hunter2" not in str(raised.value)


async def garbage(request):
    request.transport.write(f"NOT HTTP {request.headers['Authorization']}\r\n\r\n".encode())
    await hanging(request)


@pytest.mark.parametrize("reply", [garbage, replying(500, {"message": TOKEN}), replying(200, b"<")])
async def test_the_token_reaches_no_error_log_or_repr(server, caplog, reply):
    server.replies = [reply]
    caplog.set_level(logging.DEBUG)
    async with server.client() as client:
        with pytest.raises(qd.TemporaryError) as raised:
            await client.create(**ASK)
    error = raised.value
    assert (error.__cause__, error.__context__) == (None, None)
    shown = [repr(client), repr(vars(client)), repr(error), *traceback.format_exception(error)]
    assert TOKEN not in "".join([*shown, caplog.text, str(pickle.dumps(error))])


async def test_a_borrowed_session_stays_open_and_keeps_our_rules(server):
    server.replies = [replying(503), record()]
    async with aiohttp.ClientSession(raise_for_status=True) as session:
        async with server.client(http_session=session) as client:
            await client.create(**ASK)
        assert not session.closed
    with pytest.raises(qd.ConfigurationError, match="must be open"):
        await server.client(http_session=session).create(**ASK)


async def test_closing(emulator):
    emulator.client()
    client = emulator.client()
    async with client.with_options(timeout=9) as view:
        await view.create(**ASK)
    await client.create(**ASK)
    await client.aclose()
    await client.aclose()
    with pytest.raises(qd.ConfigurationError, match="closed"):
        await view.create(**ASK)
    async with client:
        await client.create(**ASK)
    gc.collect()
    assert emulator.evaluations == 3


def test_a_module_level_client_serves_one_event_loop_after_another(service):
    client = AsyncClient()
    assert len({asyncio.run(client.create(**ASK)).id for _ in range(3)}) == 3
    del client
    gc.collect()


@pytest.mark.parametrize(
    ("options", "url"),
    [
        ({}, NOWHERE),
        ({"region": "global"}, "https://api.qoder.com/api/v1/forward"),
        ({"region": "cn"}, "https://api.qoder.com.cn/api/v1/forward"),
        ({"base_url": "http://localhost:1/a/ "}, "http://localhost:1/a"),
        ({"base_url": "http://[::1]:1"}, "http://[::1]:1"),
        ({"base_url": "http://gateway.invalid", "allow_http": True}, "http://gateway.invalid"),
    ],
)
def test_the_base_url(options, url):
    assert AsyncClient(**options).base_url == url


def test_the_global_service_is_the_default(monkeypatch):
    monkeypatch.delenv("QODER_FORWARD_BASE_URL")
    assert AsyncClient().base_url == AsyncClient(region="global").base_url


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"base_url": "http://gateway.invalid"}, "unencrypted"),
        ({"base_url": "http://127.0.0.1.invalid"}, "unencrypted"),
        ({"base_url": "gateway.invalid"}, "must look like"),
        ({"base_url": "https://a:hunter2@gateway.invalid"}, "must look like"),
        ({"base_url": "https://gateway.invalid:x"}, "must look like"),
        ({"region": "eu"}, "'global' or 'cn'"),
        ({"region": "cn", "base_url": "https://api.qoder.com"}, "not in the region"),
        ({"retry": 3}, "RetryPolicy"),
        ({"timeout": 0}, "timeout"),
        ({"max_connections": 0}, "max_connections"),
        ({"token": 7}, "get_token"),
        ({"on_attempt": hanging}, "not awaited"),
        ({"headers": {"a b": "c"}}, "name"),
        ({"headers": {"a": "hunter2\r\nb: c"}}, "control"),
        ({"headers": {"idempotency-key": "k"}}, "set by the client"),
        ({"headers": {"X-Idempotency-Key": "k"}}, "set by the client"),
        ({"on_finish": hanging}, "not awaited"),
        ({"retry": 0}, "must be a RetryPolicy"),
        ({"retry": False}, "must be a RetryPolicy"),
    ],
)
def test_a_bad_setting_is_refused_at_once(options, said):
    with pytest.raises(qd.ConfigurationError, match=said) as raised:
        AsyncClient(**options)
    assert "hunter2" not in str(raised.value)


async def fails_at_once(said, **options):
    attempts = []
    async with AsyncClient(token=TOKEN, on_attempt=attempts.append, **options) as client:
        with pytest.raises(qd.TransportError, match=said) as raised:
            await client.create(**ASK)
    assert (len(attempts), "hunter2" in str(raised.value)) == (1, False)


@pytest.mark.filterwarnings("ignore::ResourceWarning")
async def test_a_certificate_that_is_not_trusted_fails_at_once():
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(context)
    async with await asyncio.start_server(lambda *_: None, "127.0.0.1", ssl=context) as server:
        port = server.sockets[0].getsockname()[1]
        await fails_at_once("SSL_CERT_FILE", base_url=f"https://127.0.0.1:{port}")


@pytest.mark.parametrize("variable", ["HTTPS_PROXY", "ALL_PROXY"])
async def test_a_proxy_that_cannot_work_fails_at_once(monkeypatch, variable):
    async def want_a_login(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 407 Login\r\nContent-Length: 0\r\n\r\n")
        writer.close()

    async with await asyncio.start_server(want_a_login, "127.0.0.1") as proxy:
        port = proxy.sockets[0].getsockname()[1]
        for scheme in "http", "socks5":
            monkeypatch.setenv(variable, f"{scheme}://user:hunter2@127.0.0.1:{port}")
            await fails_at_once(variable, base_url="https://127.0.0.1:1")


async def test_a_name_lookup_that_hangs_meets_the_limit_on_connecting(monkeypatch):
    async def never(*_, **__):
        await asyncio.Event().wait()

    monkeypatch.setattr(asyncio.get_running_loop(), "getaddrinfo", never)
    monkeypatch.setattr("aiohttp.connector.DefaultResolver", aiohttp.ThreadedResolver)
    limit = transport._TIMEOUT.connect
    monkeypatch.setattr(transport, "_TIMEOUT", aiohttp.ClientTimeout(connect=0.01))
    async with AsyncClient(token=TOKEN, base_url="http://localhost:1", retry=ONCE) as client:
        with pytest.raises(qd.TransportError, match=f"name and connecting took over {limit} s"):
            await client.create(**ASK)


async def test_a_refused_connection_says_that_nothing_was_sent():
    async with AsyncClient(token=TOKEN, retry=ONCE) as client:
        with pytest.raises(qd.TransportError, match="No connection") as raised:
            await client.create(**ASK)
    assert raised.value.code == "no_connection"


@needs_posix
def test_the_defaults_fit_a_limit_of_64_open_files(service):
    service.latency = 0.05
    code = (
        "import asyncio, resource, qoder_decisions as qd; from tests.support import ASK\n"
        "resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))\n"
        "async def main():\n"
        "    async with qd.AsyncClient(retry=qd.RetryPolicy(max_resends=0)) as client:\n"
        "        await asyncio.gather(*(client.create(**ASK) for _ in range(150)))\n"
        "asyncio.run(main())"
    )
    subprocess.run([sys.executable, "-c", code], check=True, cwd=ROOT, timeout=60)
    assert (service.creates, len(service.completed)) == (150, 150)
