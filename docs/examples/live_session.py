"""Run an agent's Session until the judge says that its task is done.

The vendor's SDK runs the Session, and this client judges it. Both read the same token.
Run it with: python live_session.py SESSION_ID "The task."
"""

import asyncio
import sys

import qca

from qoder_decisions import AsyncClient, Rubric, yes_no

MAX_TURNS = 5


class Progress(Rubric):
    done = yes_no("Has the agent finished the user's task?")


async def main(session_id: str, text: str) -> str:
    async with qca.AsyncForward() as agent, AsyncClient() as judge:
        for _ in range(MAX_TURNS):
            message = {"type": "user.message", "content": [{"type": "text", "text": text}]}
            sent = await agent.sessions.events.send(session_id, events=[message])
            turn = await judge.wait_for_turn(session_id, after=sent.data[0].id, timeout=600)
            if not turn.is_finished:
                return "The agent waits for an approval."
            if (await judge.decide(Progress, turn=turn)).done:
                return "Done."
            text = "The task is not finished yet. Please go on."
    return f"Not done after {MAX_TURNS} turns."


if __name__ == "__main__":
    print(asyncio.run(main(*sys.argv[1:])))
