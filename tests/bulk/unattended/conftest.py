"""Jobs that nobody watches, on a virtual clock."""

import pytest

from qoder_decisions import bulk

from ...scenarios import seeded, wire_to
from ...support import DONE


@pytest.fixture
def wire():
    with seeded(0) as random:
        yield wire_to(random)


@pytest.fixture
def run(wire, job):
    def run(rows, **options):
        return bulk.run_job(wire.client(), rows, **{"questions": [DONE], "job": job, **options})

    return run
