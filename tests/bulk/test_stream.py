"""Streams and their pacing, on a virtual clock."""

import asyncio
import itertools
import math
from random import Random

import pytest

import qoder_decisions as qd
from qoder_decisions import bulk

from ..support import Review, items
from ..virtual import Wire, now, service_of, virtual


def endless():
    return ({"n": n} for n in itertools.count())


async def outcomes_of(wire, source, **options):
    async with bulk.stream(wire.client(), source, questions=Review, **options) as outcomes:
        return [outcome async for outcome in outcomes]


@virtual
async def test_every_kind_of_item_and_a_bad_one_stops_nothing():
    async def source():
        for value in {"a": 1}, {"a": "\x00"}, "sess_1", qd.Session("sess_2"), bulk.Item("x"), 7:
            yield value

    outcomes = await outcomes_of(Wire(service_of()), source())
    completed = [o.item.session_id for o in outcomes if o.status == "completed"]
    failed = [o.error.path for o in outcomes if o.status == "failed"]
    assert (completed, failed) == ([None, "sess_1", "sess_2"], ["state.a", "state", "state"])


@virtual
async def test_what_may_pass_is_pending():
    outcomes = await outcomes_of(Wire(service_of(quota=1)), items(2))
    assert [outcome.status for outcome in outcomes] == ["completed", "pending"]


@virtual
async def test_a_slow_reader_holds_the_source_back_and_leaving_cancels():
    wire = Wire(service_of(latency=1))
    async with bulk.stream(wire.client(), endless(), questions=Review, concurrency=5) as outcomes:
        async for _ in outcomes:
            await asyncio.sleep(1000)
            break
    await asyncio.sleep(1000)
    assert (wire.service.creates, len(asyncio.all_tasks())) == (6, 1)


@virtual
async def test_errors_come_out_as_they_are_and_after_what_was_paid_for():
    def source():
        yield from items(3)
        raise LookupError

    wire, seen = Wire(service_of(latency=5)), []

    async def read(source, handle):
        async with bulk.stream(wire.client(), source, questions=Review) as outcomes:
            async for outcome in outcomes:
                handle(outcome)

    with pytest.raises(LookupError):
        await read(source(), seen.append)
    assert len(seen) == 3
    with pytest.raises(ZeroDivisionError):
        await read(endless(), lambda _: 1 / 0)


@virtual
async def test_a_run_id_replays():
    wire = Wire(service_of())
    for run_id, evaluations in ("a", 3), ("a", 3), ("b", 6), (None, 9), (None, 12):
        await outcomes_of(wire, items(3), run_id=run_id)
        assert wire.service.evaluations == evaluations


@pytest.mark.parametrize(
    ("source", "options"),
    [("in.csv", {}), ([], {"concurrency": 0}), ([], {"max_rate": 0}), ([], {"max_rate": "5"})],
)
@virtual
async def test_bad_arguments(source, options):
    with pytest.raises(qd.DecisionsError, match="must be"):
        await outcomes_of(Wire(service_of()), source, **options)


@virtual
async def test_max_rate_is_a_ceiling():
    await outcomes_of(Wire(service_of()), items(101), max_rate=5)
    assert now() == pytest.approx(20, abs=0.1)


async def watch(service, *moments, streams=1):
    """The evaluations and refusals between moments, at each of which the limit may change."""
    counts = [(0, 0)]

    async def read():
        async with bulk.stream(Wire(service).client(), endless(), questions=Review) as outcomes:
            async for outcome in outcomes:
                assert outcome.status == "completed"

    readers = [asyncio.create_task(read()) for _ in range(streams)]
    for moment, limit in moments:
        await asyncio.sleep(moment - now())
        counts.append((service.evaluations, service.refusals))
        service.rate_limit = limit
    assert all(reader.cancel() for reader in readers)
    return [(b[0] - a[0], b[1] - a[1]) for a, b in itertools.pairwise(counts)]


def limited(limit, stored):
    draw = Random(0).lognormvariate
    return service_of(rate_limit=limit, store_refusals=stored, latency=lambda: draw(0, 0.67))


@pytest.mark.no_cover
@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize("limit", [5, 20, 100])
@virtual
async def test_a_hidden_limit_is_found(limit, stored):
    [(admitted, refused)] = await watch(limited(limit, stored), (30, limit))
    assert admitted > 0.9 * 30 * limit  # The bounds of the pacing benchmark.
    assert refused < 0.05 * admitted


@pytest.mark.no_cover
@pytest.mark.parametrize("streams", [2, 8])
@virtual
async def test_separate_streams_settle_into_sharing_a_limit(streams):
    _, (admitted, refused) = await watch(limited(40, False), (30, 40), (60, 40), streams=streams)
    assert admitted > 0.9 * 30 * 40
    assert refused < 0.3 * (admitted + refused)


@pytest.mark.no_cover
@pytest.mark.parametrize("limit", [10, 40])
@virtual
async def test_a_limit_that_halves_or_doubles_is_followed(limit):
    *_, (admitted, refused) = await watch(limited(20, False), (20, limit), (50, limit), (70, limit))
    assert admitted > 0.9 * 20 * limit
    assert refused < 0.05 * admitted


@virtual
async def test_stored_refusals_that_cannot_be_read_still_slow_the_pace():
    service = limited(20, stored=True)
    service.inject(403, on="read", times=math.inf)
    [(admitted, _)] = await watch(service, (20, 20))
    assert service.creates < 1.5 * admitted


@virtual
async def test_one_items_retry_after_of_an_hour_holds_no_other_back():
    service = service_of()
    service.inject(429, retry_after=3600)
    outcomes = await outcomes_of(Wire(service), items(5))
    assert [outcome.status for outcome in outcomes] == ["pending", *["completed"] * 4]
    assert now() < 60


@virtual
async def test_resends_keep_to_max_rate():
    wire = Wire(service_of())
    wire.service.inject("lose_request", times=2)
    await outcomes_of(wire, items(3), max_rate=0.5)
    assert min(b.sent - a.sent for a, b in itertools.pairwise(wire.log)) > 1.9


@virtual
async def test_a_listed_session_is_paid_for_once_for_each_turn():
    wire = Wire(service := service_of())
    service.add_session("sess_1", ["Hello.", "Hi."])
    for change, paid in [
        (lambda: None, 1),
        (lambda: service.edit_session("sess_1", metadata={"judged": "yes"}), 1),
        (lambda: service.end_turn("sess_1", "More."), 2),
    ]:
        await asyncio.sleep(60)
        change()
        [outcome] = await outcomes_of(wire, wire.client().list_sessions(), run_id="same")
        assert (outcome.status, service.evaluations) == ("completed", paid)
