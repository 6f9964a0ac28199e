import pytest

from qoder_decisions import RetryPolicy

from ..support import QUICK


@pytest.fixture(params=["blocking", "async"])
async def either_client(request, service):
    if request.param == "async":
        async with service.client(retry=QUICK) as client:
            yield client
    else:
        with service.blocking_client(retry=QUICK) as client:
            yield client


@pytest.fixture(params=["invoke", "ainvoke"])
def invoke(request):
    """Call a LangChain runnable in each of the two ways."""

    async def invoke(runnable, value, config=None):
        if request.param == "invoke":
            return runnable.invoke(value, config)
        return await runnable.ainvoke(value, config)

    return invoke


@pytest.fixture
def impatient(service):
    """A client that gives up at the first error, and so leaves the retry to the framework."""
    with service.blocking_client(retry=RetryPolicy(max_resends=0, max_reevaluations=0)) as client:
        yield client
