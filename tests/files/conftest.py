from functools import partial

import pytest

from qoder_decisions import bulk

from ..support import Review


@pytest.fixture
def job(tmp_path):
    return tmp_path / "test.job"


@pytest.fixture
def run(client, job, unpaced):
    return partial(bulk.run_job, client, questions=Review, job=job)
