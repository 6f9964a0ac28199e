import asyncio
import json
import pickle
from types import SimpleNamespace

import pytest

import qoder_decisions as qd
from qoder_decisions import AsyncClient, ServiceAccount

from ..support import ASK, QUICK, TOKEN, hanging, record, replying, until

KEY = "service-account-key"


@pytest.fixture
def no_wait_after_failure(monkeypatch):
    monkeypatch.setattr("qoder_decisions._http.auth._SECONDS_AFTER_FAILURE", 0)


async def bearer(server, **options):
    async with server.client(**options) as client:
        await client.create(**ASK)
    return server.requests[-1].headers["Authorization"].removeprefix("Bearer ")


async def test_tokens_come_from_the_environment_in_order_and_trimmed(server, monkeypatch):
    monkeypatch.setenv("QODER_SA_KEY", KEY)
    with pytest.raises(qd.AuthenticationError, match="QODER_ACCESS_TOKEN"):
        await bearer(server, token=None)
    monkeypatch.setenv("QODER_PAT", "pat\n")
    assert await bearer(server, token=None) == "pat"
    monkeypatch.setenv("QODER_ACCESS_TOKEN", "access")
    assert await bearer(server, token=None) == "access"
    assert await bearer(server, token=" given\r\n") == "given"


@pytest.mark.parametrize("token", [f"{TOKEN}\nmore", f"{TOKEN}é", " "])
def test_a_broken_token_is_refused_without_an_echo(token):
    with pytest.raises(qd.AuthenticationError) as raised:
        AsyncClient(token=token)
    assert TOKEN not in str(raised.value)


async def test_providers_may_be_sync_or_async_and_are_asked_again_once(server):
    async def fetch():
        return "async"

    assert await bearer(server, token=SimpleNamespace(get_token=fetch)) == "async"
    tokens = SimpleNamespace(get_token=iter("abcde").__next__)
    server.replies = [replying(401), record(), replying(401)]
    assert await bearer(server, token=tokens) == "b"
    with pytest.raises(qd.AuthenticationError):
        await bearer(server, token=tokens)
    assert len({request.headers["Idempotency-Key"] for request in server.requests[-2:]}) == 1
    assert tokens.get_token() == "e"


async def test_a_provider_that_fails_or_hangs(server):
    with pytest.raises(qd.AuthenticationError, match="ZeroDivisionError"):
        await bearer(server, token=SimpleNamespace(get_token=lambda: 1 / 0))
    with pytest.raises(qd.DeadlineExceededError):
        await bearer(server, token=SimpleNamespace(get_token=lambda: hanging(None)), timeout=0.01)


async def test_tenants_share_the_pool_but_not_their_keys(client):
    ours = await client.create(**ASK, idempotency_key="k")
    theirs = await client.with_options(token="tenant").create(**ASK, idempotency_key="k")
    assert ours.id != theirs.id
    assert [decision.id async for decision in client.list()] == [ours.id]


async def test_callers_share_one_exchange_and_one_renewal(emulator):
    async with emulator.client(token=ServiceAccount(KEY)) as client:
        for exchanges in 1, 2:
            calls = [client.create(**ASK, idempotency_key=str(n)) for n in range(20)]
            await asyncio.gather(*calls)
            assert (emulator.exchanges, emulator.evaluations) == (exchanges, 20)
            emulator.expire_token()


async def test_a_pickled_account_holds_no_token(emulator):
    account = ServiceAccount(KEY, exchange_url=f"http://127.0.0.1:{emulator.port}")
    token = await account.get_token()
    assert token.encode() not in (pickled := pickle.dumps(account))
    assert await pickle.loads(pickled).get_token()
    assert emulator.exchanges == 2


async def test_a_token_is_renewed_before_it_expires(emulator, monkeypatch):
    account = ServiceAccount(KEY, ttl=100, exchange_url=f"http://127.0.0.1:{emulator.port}")
    first, loop = await account.get_token(), asyncio.get_running_loop()
    clock = loop.time
    monkeypatch.setattr(loop, "time", lambda: clock() + 50)
    assert await account.get_token() == first
    monkeypatch.setattr(loop, "time", lambda: clock() + 85)
    emulator.inject(503, on="exchange")
    assert await account.get_token() == first  # It is still good, though the renewal will fail.
    await until(lambda: not account._exchanges)
    monkeypatch.setattr(loop, "time", lambda: clock() + 95)
    assert await account.get_token() == first
    await until(lambda: not account._exchanges)
    assert await account.get_token() != first


async def test_a_renewal_that_hangs_holds_no_call_back(emulator, monkeypatch):
    loop = asyncio.get_running_loop()
    clock = loop.time
    async with emulator.client(token=ServiceAccount(KEY, ttl=100), timeout=5) as client:
        await client.create(**ASK)
        emulator.inject("silence", on="exchange")
        monkeypatch.setattr(loop, "time", lambda: clock() + 85)
        assert (await client.create(**ASK)).status == "completed"
    assert emulator.exchanges == 1


@pytest.mark.parametrize(("headers", "seconds"), [({}, 5), ({"Retry_After": "30"}, 30)])
async def test_a_failed_exchange_is_remembered(server, monkeypatch, headers, seconds):
    server.replies = [replying(429, **headers), {"access_token": "new", "expires_in": 600}]
    account, loop = ServiceAccount(KEY, exchange_url=server.url), asyncio.get_running_loop()
    clock = loop.time
    for _ in range(50):
        with pytest.raises(qd.RateLimitError) as raised:
            await account.get_token()
    assert (len(server.requests), raised.value.retry_after) == (1, pytest.approx(seconds, abs=2))
    monkeypatch.setattr(loop, "time", lambda: clock() + seconds)
    assert await account.get_token() == "new"


async def test_one_callers_cancellation_spares_the_exchange(emulator):
    async with emulator.client(token=ServiceAccount(KEY)) as client:
        first, second = (asyncio.create_task(client.create(**ASK)) for _ in range(2))
        await asyncio.sleep(0)
        first.cancel()
        assert ((await second).status, emulator.exchanges) == ("completed", 1)


@pytest.mark.usefixtures("no_wait_after_failure")
async def test_a_temporary_fault_of_the_exchange_is_retried_and_a_refusal_is_not(emulator):
    emulator.inject(403, on="exchange")
    emulator.inject(503, on="exchange")
    async with emulator.client(token=ServiceAccount(KEY), retry=QUICK) as client:
        with pytest.raises(qd.AuthenticationError, match="exchange failed"):
            await client.create(**ASK)
        assert (await client.create(**ASK)).status == "completed"


@pytest.mark.usefixtures("no_wait_after_failure")
async def test_the_exchange_as_documented(server, monkeypatch):
    monkeypatch.setenv("QODER_SA_KEY", KEY)
    server.replies = [{"access_token": None, "expires_in": 1}]
    server.replies += [{"access_token": "issued", "expires_in": "600"}, record()]
    account = ServiceAccount(ttl=600)
    assert await bearer(server, token=account) == "issued"
    request = server.requests[1]
    assert (request.path, request.headers["Authorization"], request.headers["Content-Type"]) == (
        "/api/v1/serviceToken/exchange",
        f"Bearer {KEY}",
        "application/json",
    )
    assert json.loads(request.body) == {
        "grant_type": "client_credentials",
        "audience": "qoder",
        "scope": "qca.access forward.access",
        "ttl_seconds": 600,
    }
    assert repr(account) == "ServiceAccount(region=None)"


def test_a_service_account_is_checked():
    with pytest.raises(qd.AuthenticationError, match="QODER_SA_KEY"):
        ServiceAccount()
    with pytest.raises(qd.ConfigurationError, match="43200"):
        ServiceAccount(KEY, ttl=43201)
    with pytest.raises(qd.ConfigurationError, match="region"):
        AsyncClient(token=ServiceAccount(KEY, region="cn"), region="global")
