import json
from contextlib import suppress

import pytest
from hypothesis import event, given, settings
from hypothesis import strategies as st

import qoder_decisions as qd
from qoder_decisions._records import read_decision
from qoder_decisions._wire.encoding import encode
from qoder_decisions._wire.replies import Reply

from ..support import ASK, page, record
from ..virtual import Wire, run, service_of

clean = st.text(st.characters(exclude_categories=["Cs", "Cc"]), min_size=1, max_size=8)
any_text = clean | st.text(st.characters(exclude_categories=[]), max_size=4)
numbers = st.integers() | st.floats()


def values(text, numbers):
    return st.recursive(
        st.none() | st.booleans() | numbers | text,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(text, inner, max_size=3),
        max_leaves=6,
    )


finite = st.integers(-(10**30), 10**30) | st.floats(allow_nan=False, allow_infinity=False)
json_values = values(clean, finite)


def questions(text, numbers):
    def question(kind, key, **fields):
        options = st.fixed_dictionaries(fields, optional={"description": text})
        fields = {"type": st.just(kind), "instructions": text}
        fields[key] = st.lists(options, min_size=2, max_size=3)
        return st.fixed_dictionaries(fields, optional={"name": text})

    choices = question("choice", "choices", value=text | st.booleans())
    scores = question("score", "levels", label=text, score=numbers)
    return st.lists(choices | scores, min_size=1, max_size=2)


@pytest.mark.no_cover
@settings(max_examples=200)
@given(
    questions(clean, finite) | questions(any_text, numbers),
    st.dictionaries(any_text, values(any_text, numbers), min_size=1, max_size=2),
    st.none() | any_text,
)
def test_what_we_accept_the_emulator_accepts_and_the_record_round_trips(asked, state, key):
    async def create():
        wire = Wire(service_of())
        with suppress(qd.InvalidRequestError):
            decision = await wire.client().create(questions=asked, state=state, idempotency_key=key)
            event("accepted")
            assert wire.service.completed == [{"state": state, "questions": asked}]
            assert read_decision(decision.to_dict()) == decision
            assert [q.to_dict() for q in decision.questions] == decision.raw["questions"]
        assert wire.story in ("", "POST 200")

    run(create())


@given(json_values)
def test_the_bytes_are_those_of_compact_json(value):
    expected = json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()
    assert encode(value, "state", validate=False) == expected


changes = st.dictionaries(st.sampled_from([*record(), "code", "decision_id"]), json_values)
answers = st.lists(
    st.dictionaries(st.sampled_from(["type", "name", "value", "score"]), json_values)
)
records = st.builds(lambda c: record(**c), changes) | st.builds(record, answers=answers)
bodies = st.binary() | st.one_of(
    json_values, records, st.builds(page, st.lists(records, max_size=2), json_values)
).map(lambda value: json.dumps(value).encode())


@pytest.mark.no_cover
@settings(max_examples=200)
@given(
    st.sampled_from([200, 200, 204, 302, 402, 409, 429, 502]),
    st.dictionaries(st.sampled_from(["retry-after", "retry-after-ms", "date"]), any_text),
    bodies,
)
def test_any_reply_gives_a_result_or_one_of_our_errors(status, headers, body):
    class Stuck(Wire):
        async def send(self, *args):
            await super().send(*args)
            return Reply(status, headers, body)

    async def listed(paginator):
        return [record async for record in paginator]

    async def call_all():
        client = Stuck(service_of()).client(timeout=2)
        calls = [client.create(**ASK), client.retrieve("dec_1"), client.wait("dec_1")]
        for call in [*calls, listed(client.list()), listed(client.list_sessions())]:
            with suppress(qd.DecisionsError):
                result = await call
                for found in result if isinstance(result, list) else [result]:
                    assert isinstance(found, qd.Decision | qd.Session)
                    for name in record():
                        getattr(found, name, None)

    run(call_all())


@given(st.integers(1, 12), st.integers(1, 5), st.booleans(), st.lists(st.integers(0, 3)))
def test_paging_returns_each_record_once_while_new_ones_arrive(count, size, newer, arrivals):
    async def walk():
        client = Wire(service_of()).client()
        ids, seen = [(await client.create(**ASK)).id for _ in range(count)], []
        async for found in client.list(page_size=size, before_id=ids[0] if newer else None).pages():
            seen += [decision.id for decision in found.data]
            new = [
                (await client.create(**ASK)).id for _ in range(arrivals.pop() if arrivals else 0)
            ]
            ids += new if newer and found.has_more else []
        assert sorted(seen) == sorted(ids[newer:])

    run(walk())
