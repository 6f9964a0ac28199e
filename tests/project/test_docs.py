"""The code in the docs, run against the emulator."""

import ast
import asyncio
import inspect
import re
import runpy
import shlex
import sys

import httpx
import pytest

from ..support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = ROOT / "docs" / "examples"
BLOCK = re.compile(r"^```(\w+) ?([\w.]*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
SERVERS = ("qoder-decisions emulate", "qoder-decisions mcp")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
async def test_a_pages_code_runs_and_its_links_lead_somewhere(page, service, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("QODER_SA_KEY", "key")
    service.add_session("sess_1")
    service.answers = {"resolved": True, "completion": 1}
    text, names = page.read_text(), {"__name__": "__main__"}
    for language, name, code in BLOCK.findall(text):
        if name:
            (tmp_path / name).write_text(code)
        if language == "python" and name.startswith("test_"):
            process = await asyncio.create_subprocess_exec(sys.executable, "-m", "pytest", name)
            assert await process.wait() == 0
        elif language == "python":
            compiled = compile(code, page.name, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
            if inspect.iscoroutine(result := await asyncio.to_thread(eval, compiled, names)):
                await result
        elif language == "sh":
            for line in code.replace("\\\n", "").splitlines():
                if line.startswith("qoder-decisions") and not line.startswith(SERVERS):
                    assert await command(line) == 0, line
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / link).exists(), link


async def command(line):
    words = shlex.split(line, comments=True)[1:]
    process = await asyncio.create_subprocess_exec(sys.executable, "-m", "qoder_decisions", *words)
    return await process.wait()


OUTPUTS = {
    "agent_loop": "Done after 2 turns",
    "dask_frame": "True       completed",
    "langchain_guard": "was blocked",
    "langgraph_router": "Technical here.",
    "mcp_client": "'value': True",
    "openai_agents_guardrail": "From nine to five.\nBlocked: dec_",
    "pydantic_ai_triage": "team='technical' urgent=True dec_",
}


@pytest.mark.filterwarnings("ignore::langchain_core._api.LangChainBetaWarning")
@pytest.mark.parametrize(
    "name", sorted({p.stem for p in EXAMPLES.glob("*.py")} - {"ticket_router"})
)
def test_an_example(name, service, capfd):
    service.answers = {"team": "technical"}
    runpy.run_path(EXAMPLES / f"{name}.py", run_name="__main__")
    assert OUTPUTS[name] in capfd.readouterr().out


def test_the_agent_loop_stops_at_its_cap(service, capsys):
    service.answers = {"done": False}
    runpy.run_path(EXAMPLES / "agent_loop.py", run_name="__main__")
    assert (capsys.readouterr().out, service.evaluations) == ("Not done after 5 turns.\n", 5)


async def test_the_ticket_router(service):
    example = runpy.run_path(EXAMPLES / "ticket_router.py")
    async with example["lifespan"](example["app"]) as state:

        async def app(scope, receive, send):
            await example["app"](scope | {"state": state}, receive, send)

        async with httpx.AsyncClient(transport=httpx.ASGITransport(app)) as web:

            async def post(number):
                ticket = {"id": number, "text": "\x1b[1mA billing question."}
                return (await web.post("http://127.0.0.1/tickets", json=ticket)).json()

            route = await post(1)
            assert (route["team"], route["fallback"], await post(1)) == ("billing", False, route)
            service.inject(503, retry_after=5)
            assert await post(2) == {
                "team": "general",
                "urgent": False,
                "decision_id": None,
                "fallback": True,
            }
