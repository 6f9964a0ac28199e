"""Run an agent's Session until the judge says that its task is done.

The vendor's SDK runs the Session, and this client judges it. Both read the same token.
Run it with: python live_session.py SESSION_ID "The task."
"""

import asyncio
import sys

import qca

from qoder_decisions import AsyncClient, Message, yes_no

DONE = yes_no("Has the agent finished the user's task?", name="done")
MAX_TURNS, TURN_SECONDS = 5, 600


async def last_message(judge: AsyncClient, session_id: str) -> Message | None:
    messages = [message async for message in judge.list_messages(session_id)]
    return messages[-1] if messages else None


async def is_at_rest(judge: AsyncClient, session_id: str) -> bool:
    sessions = [session async for session in judge.list_sessions(search=session_id)]
    return any(session.id == session_id and session.at_rest for session in sessions)


async def wait_for_reply(
    judge: AsyncClient, session_id: str, before: Message | None, pause: float
) -> Message:
    """Wait until the agent has written something new, and has then stopped.

    Just after a message is sent, the Session may still look idle. So its status is not enough.
    """
    while True:
        await asyncio.sleep(pause)
        last = await last_message(judge, session_id)
        has_replied = last is not None and last != before and last.role == "agent"
        if has_replied and await is_at_rest(judge, session_id):
            return await last_message(judge, session_id) or last


async def run_until_done(
    agent: qca.AsyncForward, judge: AsyncClient, session_id: str, task: str, pause: float = 2
) -> bool:
    text, reply = task, await last_message(judge, session_id)
    for _ in range(MAX_TURNS):
        event = {"type": "user.message", "content": [{"type": "text", "text": text}]}
        await agent.sessions.events.send(session_id, events=[event])
        async with asyncio.timeout(TURN_SECONDS):
            reply = await wait_for_reply(judge, session_id, reply, pause)
        # A key for each turn. The Session's id alone would replay the first verdict for ever.
        key = f"done-{session_id}-{reply.id}"
        decision = await judge.create(questions=[DONE], session_id=session_id, idempotency_key=key)
        if decision[DONE]:
            return True
        text = "The task is not finished yet. Please go on."
    return False


async def main(session_id: str, task: str) -> None:
    async with qca.AsyncForward() as agent, AsyncClient() as judge:
        is_done = await run_until_done(agent, judge, session_id, task)
    print("Done." if is_done else f"Not done after {MAX_TURNS} turns.")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
