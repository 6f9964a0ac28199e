import gc
from datetime import UTC, datetime, timedelta

import pytest

import qoder_decisions as qd

from ..support import ASK, DONE, page, record, replying

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)


@pytest.fixture
async def ids(client):
    """Seven Decisions, newest first."""
    return [(await client.create(**ASK)).id for _ in range(7)][::-1]


async def listed(paginator):
    return [record.id async for record in paginator]


async def test_by_item_and_by_page(client, ids):
    listing = client.list(page_size=3)
    assert await listed(listing) == ids
    assert [(len(p.data), p.has_more, p.first_id, p.last_id) async for p in listing.pages()] == [
        (3, True, ids[0], ids[2]),
        (3, True, ids[3], ids[5]),
        (1, False, ids[6], ids[6]),
    ]
    assert await listed(client.list(after_id=ids[1], page_size=2, max_items=3)) == ids[2:5]
    assert await listed(client.list(max_items=0)) == []


async def test_toward_newer_pages_nothing_near_the_cursor_is_skipped(client, ids):
    assert await listed(client.list(before_id=ids[5], page_size=3)) == ids[4::-1]
    assert await listed(client.list(before_id=ids[6], page_size=3, max_items=4)) == [
        *ids[5:2:-1],
        ids[2],
    ]


async def test_it_is_lazy_and_leaving_early_holds_nothing(server):
    server.replies = [page([record(id=f"dec_{n}")], True) for n in range(5)]
    async with server.client(max_connections=1) as client:
        listing = client.list()
        assert server.requests == []
        async for _ in listing:
            break
        assert await listed(client.list(max_items=1)) == ["dec_1"]
    gc.collect()
    assert len(server.requests) == 2


async def test_filters_go_with_every_page_and_every_retry(server):
    server.replies = [page([record()], True), replying(503), page([])]
    async with server.client() as client:
        await listed(client.list(session_id="a&b=c"))
    following = {"session_id": "a&b=c", "limit": "100", "after_id": "dec_1"}
    assert [dict(request.query) for request in server.requests[1:]] == [following] * 2


async def test_one_sessions_decisions(client, ids):
    decision = await client.create(questions=[DONE], session_id="sess_1")
    assert await listed(client.list(session_id="sess_1")) == [decision.id]
    with pytest.raises(qd.NotFoundError):
        await listed(client.list(session_id="sess_1", after_id=ids[0]))


@pytest.mark.parametrize("cursors", [[None], ["a/b"], ["a"], list("abcde") * 20, list("xyabababa")])
async def test_a_cursor_that_is_missing_or_circles_raises(server, cursors):
    server.replies = [page([record()], True, last_id=cursor) for cursor in cursors]
    async with server.client() as client:
        with pytest.raises(qd.UnexpectedReplyError, match="cursor"):
            await listed(client.list())
    assert len(server.requests) < 20


@pytest.mark.parametrize(
    "options",
    [
        {"after_id": "a", "before_id": "b"},
        {"after_id": ""},
        {"session_id": "a/b"},
        {"page_size": 101},
        {"page_size": True},
        {"max_items": -1},
    ],
)
async def test_bad_arguments_raise_before_iteration(client, options):
    with pytest.raises(qd.InvalidRequestError) as raised:
        client.list(**options)
    assert raised.value.path in options


FILTERS = [
    ({}, "cba"),
    ({"identity_ids": ["idn_a", "idn_c"]}, "ca"),
    ({"template_id": "tmpl_b"}, "b"),
    ({"source_type": "c"}, "c"),
    ({"updated_after": NOON + timedelta(hours=1)}, "c"),
    ({"updated_since": NOON + timedelta(hours=1)}, "cb"),
    ({"created_before": NOON + timedelta(hours=1)}, "a"),
    ({"created_until": NOON + timedelta(hours=1), "search": None}, "ba"),
    ({"include_archived": True}, "dcba"),
]


@pytest.fixture
def sessions(emulator):
    for hour, name in enumerate("abcd"):
        options = {"template": name, "source_type": name, "title": f"About {name}!"}
        when = NOON + timedelta(hours=hour)
        emulator.add_session(
            name, identity_id=f"idn_{name}", updated_at=when, archived=name == "d", **options
        )
    return [session.record for session in emulator._sessions.stored.values()][::-1]


@pytest.mark.parametrize(
    ("filters", "names"), [*FILTERS, ({"order": "asc"}, "abc"), ({"search": "b!"}, "b")]
)
async def test_session_filters(client, sessions, filters, names):
    assert await listed(client.list_sessions(page_size=2, **filters)) == list(names)


@pytest.mark.parametrize(("filters", "names"), FILTERS)
async def test_filters_hold_even_if_the_service_ignores_them(server, sessions, filters, names):
    server.replies = [page(sessions)]
    async with server.client() as client:
        assert await listed(client.list_sessions(**filters)) == list(names)


async def test_a_session_keeps_no_secret(client, sessions):
    [first] = [found async for found in client.list_sessions(max_items=1).pages()]
    assert "emulated-secret" in str(sessions)
    assert "emulated-secret" not in repr(first)
    assert (first.data[0].template, first.data[0].at_rest) == (qd.Template("tmpl_c", "c"), True)


@pytest.mark.parametrize(
    "filters",
    [
        {"updated_after": datetime(2026, 3, 1)},
        {"identity_ids": "idn_a"},
        {"identity_ids": []},
        {"order": "up"},
        {"template_id": ""},
    ],
)
async def test_a_filter_that_would_widen_the_listing_is_refused(client, filters):
    with pytest.raises(qd.InvalidRequestError, match=next(iter(filters))):
        client.list_sessions(**filters)
    with pytest.raises(TypeError, match="updated_afterr"):
        client.list_sessions(updated_afterr=NOON)


async def test_a_sessions_odd_fields_count_as_missing(server):
    odd = {"id": "a", "title": 7, "template": "t", "metadata": [], "updated_at": 1, "stats": 2}
    full = {"id": "b", "template": {"version": 3, "model": {"id": "big"}}}
    full |= {"stats": {"active_seconds": 4, "duration_seconds": 5}, "usage": {"total_credits": 0}}
    older = {"id": "c", "config": {"model": "own"}, "template": {"model": "big"}}
    server.replies = [page([odd, full, older | {"usage": {"credits": 1.5}}])]
    async with server.client() as client:
        a, b, c = [session async for session in client.list_sessions()]
    assert a == qd.Session("a")
    assert (b.template.version, b.model, b.active_seconds, b.duration_seconds) == (3, "big", 4, 5)
    assert (b.credits, c.model, c.credits) == (0, "own", 1.5)


async def test_a_listing_goes_on_when_its_cursors_session_vanishes(emulator, client):
    for name in "abcdefg":
        emulator.add_session(name)
    found = []
    async for session in client.list_sessions(page_size=3):
        found.append(session.id)
        if session.id in "fe":
            emulator.add_session(session.id, archived=True)
    assert found == list("gfedcba")


async def test_messages_are_text_and_no_other_event_is_kept(server):
    image = {"type": "image", "source": {"data": "secret"}}
    events = [
        {"id": "1", "type": "user.message", "content": [{"type": "text", "text": "Hi"}, image, 7]},
        {"id": "2", "type": "agent.tool_result", "content": "secret"},
        {"id": "3", "type": "agent.message", "content": "Bare", "processed_at": NOON.isoformat()},
        {"id": "4", "type": "agent.message", "content": {"type": "text", "text": "One block"}},
    ]
    server.replies = [page(events)]
    async with server.client() as client:
        [found] = [found async for found in client.list_messages("sess 1").pages()]
    assert found.data == (
        qd.Message("1", "user", "Hi\n[image]\n[unknown]"),
        qd.Message("3", "agent", "Bare", NOON),
        qd.Message("4", "agent", "One block"),
    )
    assert (server.requests[0].path, "secret" in repr(found)) == ("/sessions/sess 1/events", False)


@pytest.mark.parametrize("order", ["asc", "desc"])
@pytest.mark.parametrize("share_one_time", [1, 7, 250])
async def test_a_loop_that_archives_each_session_gets_them_all(
    emulator, client, order, share_one_time
):
    for number in range(250):
        made = datetime.fromtimestamp(number // share_one_time, UTC)
        emulator.add_session(f"sess_{number}", updated_at=made)
    seen = []
    async for session in client.list_sessions(order=order, page_size=40):
        seen.append(session.id)
        if len(seen) % 3:
            emulator.add_session(session.id, archived=True)
    assert len(seen) == len(set(seen)) == 250
