"""An agent loop that stops when the task is done, or at a cap on its turns."""

import asyncio

from qoder_decisions import AsyncClient, yes_no
from qoder_decisions.integrations import conversation_state

DONE = yes_no("Has the task been finished?", name="done")
MAX_TURNS = 5


async def take_turn(messages: list[dict[str, str]]) -> str:
    """Your agent goes here."""
    return "The task is finished." if len(messages) > 1 else "I am working on it."


async def main() -> None:
    messages = [{"role": "user", "content": "Rename the module."}]
    async with AsyncClient() as client:
        for turn in range(1, MAX_TURNS + 1):
            messages.append({"role": "assistant", "content": await take_turn(messages)})
            decision = await client.create(questions=[DONE], state=conversation_state(messages))
            if decision[DONE]:
                print(f"Done after {turn} turns, says {decision.id}.")
                return
    print(f"Not done after {MAX_TURNS} turns.")


if __name__ == "__main__":
    asyncio.run(main())
