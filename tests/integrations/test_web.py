"""In Django, under gevent, and as a Pydantic field."""

import subprocess
import sys
from pathlib import Path

import httpx
import pydantic
import pytest
import qca

import qoder_decisions as qd

from ..support import ASK, NOWHERE, QUICK, Review


@pytest.mark.parametrize("workers", ["threads", "gevent"])
def test_django_serves_each_tenant_from_its_own_account(service, tmp_path, workers):
    service.latency = 0.1
    command = [sys.executable, Path(__file__).with_name("django_site.py"), workers]
    result = subprocess.run(
        command, cwd=tmp_path, capture_output=True, encoding="utf-8", timeout=60
    )
    assert (result.stdout, result.stderr) == ("20 20\n", "")


def test_a_verdict_is_a_pydantic_field():
    class Reply(pydantic.BaseModel):
        verdict: Review

    answers = {"resolved": True, "completion": 0.5}
    reply = Reply(verdict=Review.from_dict(answers))
    assert reply.model_dump() == {"verdict": answers}
    assert Reply.model_validate_json(reply.model_dump_json()) == reply
    for mode in "validation", "serialization":
        schema = Reply.model_json_schema(mode=mode)["properties"]["verdict"]
        assert schema["properties"]["completion"]["enum"] == [0, 0.5, 1]
    with pytest.raises(pydantic.ValidationError, match="must be one of"):
        Reply(verdict=answers | {"completion": 2})


def refusal(status):
    response = httpx.Response(status, request=httpx.Request("POST", NOWHERE))
    return qca.APIStatusError("No.", response=response, body=None)


@pytest.mark.parametrize(
    ("fault", "raised"),
    [
        (ConnectionResetError(), qd.TemporaryError),
        (httpx.ReadError("Lost."), qd.TemporaryError),
        (qca.APITimeoutError(request=httpx.Request("POST", NOWHERE)), qd.TemporaryError),
        (refusal(503), qd.TemporaryError),
        (refusal(401), qd.AuthenticationError),
        (FileNotFoundError(), qd.AuthenticationError),
    ],
)
async def test_a_providers_passing_fault_is_temporary(emulator, fault, raised):
    class Tokens:
        def get_token(self):
            raise fault

    async with emulator.client(token=Tokens(), retry=QUICK) as client:
        with pytest.raises(raised):
            await client.create(**ASK)


def test_the_vendors_url_object_is_a_base_url():
    assert qd.Client(base_url=httpx.URL(f"{NOWHERE}/")).base_url == NOWHERE


def test_a_verdict_that_pydantic_has_loaded_invents_no_decision():
    adapter = pydantic.TypeAdapter(Review)
    loaded = adapter.validate_json('{"resolved": true, "completion": 1}')
    assert adapter.dump_python(loaded) == {"resolved": True, "completion": 1}
    assert repr(loaded) == "Review(resolved=True, completion=1)"
    with pytest.raises(AttributeError, match="keeps only its answers"):
        _ = loaded.decision
