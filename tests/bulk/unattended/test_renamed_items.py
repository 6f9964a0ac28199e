"""Which earlier item a new id takes over, when several have its content."""

import pytest

from qoder_decisions import bulk

from ...virtual import virtual
from ..test_job import counts, results


def twins(*ids):
    return [bulk.Item(item_id, state={"n": 1}) for item_id in ids]


def records(job):
    return dict(zip(results(job), results(job, "decision_id"), strict=True))


@virtual
async def test_an_id_that_stays_keeps_its_answer_from_a_new_twin(wire, run, job):
    await run(twins("stays"))
    before = records(job)
    assert counts(await run(twins("new", "stays"))) == (2, 0, 0)
    assert records(job)["stays"] == before["stays"] != records(job)["new"]
    assert wire.service.evaluations == 2


@virtual
async def test_a_new_id_takes_the_answer_of_the_twin_that_left(wire, run, job):
    await run(twins("stays", "leaves"))
    before = records(job)
    await run(twins("stays", "new"))
    assert records(job) == {"stays": before["stays"], "new": before["leaves"]}
    assert wire.service.evaluations == 2


@pytest.mark.parametrize("answered", ["first", "second"])
@virtual
async def test_a_new_id_takes_over_an_answered_twin_before_a_pending_one(wire, run, job, answered):
    assert counts(await run(twins("first", "second"), max_evaluations=0)) == (0, 0, 2)
    await run(twins(answered))
    before = records(job)
    await run(twins("new"))
    assert (records(job), wire.service.evaluations) == ({"new": before[answered]}, 1)
