import asyncio

import pytest

from qoder_decisions._http.timer import SharedTimer

from ..virtual import now, virtual


async def work(timer, limit, seconds):
    """Sleep under a time limit. Return when that ended, and whether the limit ended it."""
    timeout = timer.timeout_at(limit)
    try:
        async with timeout:
            await asyncio.sleep(seconds)
    except TimeoutError:
        return now(), "timed out"
    finally:
        timer.forget(timeout)
    return now(), "done"


@virtual
async def test_each_timeout_expires_at_its_own_time():
    timer = SharedTimer(asyncio.get_running_loop())
    ends = await asyncio.gather(*(work(timer, limit, 8) for limit in (5, 2, 9, 5, 7, -1)))
    assert [time for time, _ in ends] == [5, 2, 8, 5, 7, 0]
    assert [how for _, how in ends].count("done") == 1


@virtual
async def test_a_limit_that_was_not_needed_ends_no_later_work():
    timer = SharedTimer(asyncio.get_running_loop())
    assert await work(timer, 2, 1) == (1, "done")
    assert await work(timer, 6, 9) == (6, "timed out")
    assert await work(timer, 8, 1) == (7, "done")
    await asyncio.sleep(5)
    assert await work(timer, 20, 9) == (20, "timed out")


@virtual
async def test_a_cancelled_task_is_not_taken_for_a_timeout():
    task = asyncio.create_task(work(SharedTimer(asyncio.get_running_loop()), 2, 9))
    await asyncio.sleep(1)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    await asyncio.sleep(5)
