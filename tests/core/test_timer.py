import asyncio

from qoder_decisions._http.in_flight import SharedTimer

from ..virtual import now, virtual


async def sleep_within(timer, seconds, limit):
    """Return when the sleep ended, and whether its time was up."""
    task = asyncio.current_task()
    timer.watch(task, limit)
    try:
        await asyncio.sleep(seconds)
    except asyncio.CancelledError:
        assert task.cancelling() == 1
    is_late = timer.release(task)
    assert task.cancelling() == 0
    return round(now(), 6), is_late


@virtual
async def test_each_task_is_cancelled_at_its_own_time_and_no_other():
    timer = SharedTimer(asyncio.get_running_loop())
    cases = [(100, 30), (100, 5), (1, 2), (100, 5), (20, 25), (100, -1)]
    ends = await asyncio.gather(*(sleep_within(timer, *case) for case in cases))
    assert ends == [(30, True), (5, True), (1, False), (5, True), (20, False), (0, True)]


@virtual
async def test_a_limit_that_was_not_needed_ends_no_later_work():
    timer = SharedTimer(asyncio.get_running_loop())
    assert await sleep_within(timer, 1, 2) == (1, False)
    assert await sleep_within(timer, 9, 6) == (6, True)
    assert await sleep_within(timer, 1, 8) == (7, False)
    await asyncio.sleep(5)
    assert await sleep_within(timer, 9, 20) == (20, True)
