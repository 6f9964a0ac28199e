"""Waiting for an agent's turn, and judging it once."""

import asyncio
import pickle

import pytest

import qoder_decisions as qd
from qoder_decisions.testing import Emulator

from ..support import DONE, Review, page
from ..virtual import Wire, now, service_of, virtual

BOTH_SERVICES = pytest.mark.parametrize(
    "settings", [{}, {"status_events": False}, {"obeys_event_filter": False}]
)


def session_on(messages=(), **settings):
    wire = Wire(service_of(**settings))
    wire.service.add_session("sess_1", messages)
    return wire, wire.service, wire.client()


def later(seconds, function, *arguments, **options):
    asyncio.get_running_loop().call_later(seconds, lambda: function(*arguments, **options))


@BOTH_SERVICES
@pytest.mark.parametrize("ending", [{"reply": "Done."}, {"error": "Out of memory."}])
@virtual
async def test_a_turn_is_judged_when_it_ends_and_paid_for_once(settings, ending):
    wire, service, client = session_on(["Hello.", "Hi."], **settings)
    sent = service.start_turn("sess_1", "Rename it.")
    later(60, service.end_turn, "sess_1", **ending)
    turn = await client.wait_for_turn("sess_1", after=sent)
    assert (turn.is_finished, 60 <= now() <= 62.5) == (True, True)
    service.edit_session("sess_1", title="New", metadata={"a": 1})
    assert await client.wait_for_turn("sess_1") == turn
    processes = [wire.client().decide(Review, turn=pickle.loads(pickle.dumps(turn))) for _ in "abc"]
    assert len({verdict.decision.id for verdict in await asyncio.gather(*processes)}) == 1
    assert service.evaluations == 1


@BOTH_SERVICES
@virtual
async def test_a_session_that_still_looks_idle_is_waited_for(settings):
    _, service, client = session_on(["Hello.", "Hi."], **settings)
    later(5, service.start_turn, "sess_1", "Go on.")  # Its echo comes late.
    later(9, service.end_turn, "sess_1", "Done.")
    turn = await client.wait_for_turn("sess_1", after="evt_3")
    assert now() > 9
    assert turn.id == [message.id async for message in client.list_messages("sess_1")][-1]


@virtual
async def test_an_approval_is_no_end_and_the_next_stop_is_waited_for():
    wire, service, client = session_on()
    service.start_turn("sess_1", "Delete it.")
    service.end_turn("sess_1", stop_reason="requires_action")
    paused = await client.wait_for_turn("sess_1")
    assert (paused.stop_reason, paused.is_finished) == ("requires_action", False)
    with pytest.raises(qd.InvalidRequestError, match="approval"):
        await client.decide(Review, turn=paused)
    assert not wire.posts
    later(10, service.start_turn, "sess_1")
    later(20, service.end_turn, "sess_1")
    turn = await client.wait_for_turn("sess_1", after=paused)
    assert (turn.id, turn.is_finished, now() > 20) == (paused.id, True, True)


@BOTH_SERVICES
@virtual
async def test_a_long_history_takes_no_more_requests(settings):
    requests = []
    for size in 2, 1000:
        wire, service, client = session_on(["Text."] * (size - 2), **settings)
        sent = service.start_turn("sess_1", "Hello.")
        service.end_turn("sess_1", "Hi.")
        await client.wait_for_turn("sess_1", after=sent)
        await client.wait_for_turn("sess_1")
        requests.append(len(wire.log))
    assert requests[0] == requests[1]


@virtual
async def test_a_past_turn_is_replayed_or_refused():
    _, service, client = session_on(["Hello.", "Hi."])
    turn = await client.wait_for_turn("sess_1")
    first = await client.create(questions=[DONE], turn=turn)
    service.start_turn("sess_1", "More.")
    for _ in "running", "ended":
        assert await client.create(questions=[DONE], turn=turn) == first
        with pytest.raises(qd.InvalidRequestError, match="followed by a newer one"):
            await client.decide(Review, turn=turn)
        service.end_turn("sess_1", "Done.")
    assert service.evaluations == 1


@virtual
async def test_a_past_turn_whose_evaluation_still_runs_is_waited_for():
    _, service, client = session_on(["Hello."], latency=5)
    turn = await client.wait_for_turn("sess_1")
    first = asyncio.create_task(client.create(questions=[DONE], turn=turn))
    await asyncio.sleep(1)
    service.start_turn("sess_1", "More.")
    assert await client.create(questions=[DONE], turn=turn) == await first


@virtual
async def test_a_message_that_comes_before_the_judge_reads_is_not_passed_off_as_the_turn():
    _, service, client = session_on(["Hello.", "Hi."])
    turn = await client.wait_for_turn("sess_1")
    service.inject(503, retry_after=5)
    later(2, service.start_turn, "sess_1", "More.")
    with pytest.raises(qd.InvalidRequestError, match="followed by a newer one"):
        await client.create(questions=[DONE], turn=turn)


@virtual
async def test_what_is_refused():
    wire, service, client = session_on()
    empty = await client.wait_for_turn(await client.retrieve_session("sess_1"))
    assert empty.id is None
    for arguments, said in [
        ({"turn": empty}, "nothing to judge"),
        ({"turn": "evt_1"}, "wait_for_turn"),
        ({"state": empty}, "is a Turn"),
        ({"turn": empty, "session_id": "sess_1"}, "takes the place of"),
    ]:
        with pytest.raises(qd.InvalidRequestError, match=said):
            await client.create(questions=[DONE], **arguments)
    with pytest.raises(qd.InvalidRequestError, match="another Session"):
        await client.wait_for_turn("sess_2", after=empty)
    with pytest.raises(qd.DeadlineExceededError, match=r"within 5 s.*no event evt_typo"):
        await client.wait_for_turn("sess_1", after="evt_typo", timeout=5)
    service.add_session("sess_1", ["Hello."], status="terminated")
    last = await client.wait_for_turn("sess_1", after=empty)
    with pytest.raises(qd.InvalidRequestError, match="terminated"):
        await client.wait_for_turn("sess_1", after=last)
    assert (last.is_finished, wire.posts) == (True, [])


@pytest.mark.parametrize(
    ("newest", "expected"),
    [
        ([{"type": "session.status_idle", "stop_reason": "cancelled"}], "cancelled"),
        ([{"type": "session.status_idle"}], None),
        ([{"type": "session.deleted"}], "terminated"),
        ([{"type": "session.error"}, {"type": "session.status_running"}], None),
        ([{"type": "session.thread_status_idle"}, {"type": "session.status_running"}], "busy"),
        (
            [
                {"type": "session.error", "error": {"retry_status": {"type": "retrying"}}},
                {"type": "session.status_running"},
            ],
            "busy",
        ),
    ],
)
async def test_the_shapes_of_a_stop(server, newest, expected):
    events = [e | {"id": f"evt_{n}"} for n, e in enumerate([*newest, {"type": "user.message"}])]
    server.replies = [{"id": "sess_1", "status": "idle"} | page(events)]
    async with server.client() as client:
        try:
            found = (await client.wait_for_turn("sess_1", timeout=0.3)).stop_reason
        except qd.DeadlineExceededError:
            found = "busy"
    assert found == expected


def test_the_blocking_client_has_turns_and_keeps_no_secret():
    with Emulator() as emulator, emulator.blocking_client() as client:
        emulator.add_session("sess_1")
        session = client.retrieve_session("sess_1")
        assert "secret" not in repr(session)
        assert client.decide(Review, turn=client.wait_for_turn(session)).decision.session_id
        assert client.create(questions=[DONE], session_id=session).session_id == "sess_1"


@virtual
async def test_a_turn_goes_on_with_the_key_of_its_error_and_with_no_other():
    _, service, client = session_on(["Hello.", "Hi."], latency=10)
    ask = {"questions": [DONE], "turn": await client.wait_for_turn("sess_1")}
    with pytest.raises(qd.DeadlineExceededError) as caught:
        await client.create(**ask, timeout=5)
    with pytest.raises(qd.InvalidRequestError, match="has its own key"):
        await client.create(**ask, idempotency_key="mine")
    await client.create(**ask, idempotency_key=caught.value.idempotency_key)
    assert service.evaluations == 1
