"""The programs in docs/examples, run against the emulator."""

import runpy

import httpx
import pytest

from qoder_decisions import AuthenticationError

from ..support import ROOT

EXAMPLES = ROOT / "docs" / "examples"

OUTPUTS = {
    "agent_loop": "Done after 2 turns",
    "dask_frame": "True       completed",
    "langchain_guard": "was blocked",
    "langgraph_router": "Technical here. Urgent: True\n{'team': 'technical', 'urgent': True}",
    "mcp_client": "'value': True",
    "openai_agents_guardrail": "From nine to five.\nBlocked: dec_",
    "pydantic_ai_triage": "team='technical' urgent=True dec_",
}


@pytest.mark.filterwarnings("ignore::langchain_core._api.LangChainBetaWarning")
@pytest.mark.parametrize(
    "name", sorted({p.stem for p in EXAMPLES.glob("*.py")} - {"ticket_router", "live_session"})
)
def test_an_example(name, service, capfd):
    if name in ("langgraph_router", "pydantic_ai_triage"):
        service.answers = {"team": "technical"}
    runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    assert OUTPUTS[name] in capfd.readouterr().out


def test_the_agent_loop_stops_at_its_cap(service, capsys):
    service.answers = {"done": False}
    runpy.run_path(str(EXAMPLES / "agent_loop.py"), run_name="__main__")
    assert (capsys.readouterr().out, service.evaluations) == ("Not done after 5 turns.\n", 5)


async def test_the_ticket_router(service):
    example = runpy.run_path(str(EXAMPLES / "ticket_router.py"))
    async with example["lifespan"](example["app"]) as state:

        async def app(scope, receive, send):
            await example["app"](scope | {"state": state}, receive, send)

        async with httpx.AsyncClient(transport=httpx.ASGITransport(app)) as web:

            async def post(number, text="\x1b[1mA billing question."):
                ticket = {"id": number, "text": text}
                return (await web.post("http://127.0.0.1/tickets", json=ticket)).json()

            route = await post(1)
            assert (route["team"], route["fallback"], await post(1)) == ("billing", False, route)
            answers = await web.get("http://127.0.0.1/tickets/1/answers")
            assert answers.json() == {"team": "billing", "urgent": False}
            assert (await web.get("http://127.0.0.1/tickets/2/answers")).status_code == 404
            assert service.evaluations == 1
            assert (await post(1, "A technical fault."))["team"] == "technical"
            service.inject(401)
            with pytest.raises(AuthenticationError):
                await post(3)
            service.inject(503, retry_after=5)
            assert await post(2) == {
                "team": "general",
                "urgent": False,
                "decision_id": None,
                "fallback": True,
            }


def test_a_live_session_is_judged_once_a_turn(service, monkeypatch, capsys):
    judged = []
    service.add_session("sess_1", [])
    service.latency = 0.02
    service.agent = lambda messages: "Finished." if len(messages) == 5 else "Not yet."
    service.answers = lambda _, context: judged.append(context["messages"][-1]) or len(judged) == 3
    monkeypatch.setattr("sys.argv", ["live_session.py", "sess_1", "Rename it."])
    runpy.run_path(str(EXAMPLES / "live_session.py"), run_name="__main__")
    assert (capsys.readouterr().out, judged) == ("Done.\n", ["Not yet.", "Not yet.", "Finished."])
