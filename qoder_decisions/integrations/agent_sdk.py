"""Hooks for `qoder-agent-sdk` and `claude-agent-sdk`. This module imports neither."""

import asyncio
from collections import OrderedDict, deque
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from attrs import define, field

from .._calls.hooks import log
from .._wire.limits import check_whole
from ._guard import TOOL_BLOCKED, Guard, check_guards

__all__ = ["hooks"]

_MOST_CONVERSATIONS, _MOST_MESSAGES = 1000, 20
_SPARE_SECONDS = 30  # For a guard's own functions, beyond its deadline.
_NO_REQUEST = "The user's request is not known, or is too long to be judged. Ask for it again."
_GO_ON = "The task is not finished yet. Go on until all that the user asked for is done."

_Reply = dict[str, Any]


def hooks(
    matcher: Callable[..., Any],
    /,
    *,
    prompt: Guard | None = None,
    tool: Guard | None = None,
    stop: Guard | None = None,
    max_continues: int = 3,
) -> dict[Any, list[Any]]:
    """Return the `hooks=` option of an agent SDK. A hook never raises, and grants no permission.

    Args:
        matcher: The SDK's class `HookMatcher`.
        prompt: Judges each prompt. A blocked one does not reach the agent.
        tool: Judges each tool call, as `tool_call`. A blocked one does not run.
        stop: Judges the agent's last `reply`. If it blocks, the agent goes on.
        max_continues: How often `stop` may make the agent go on, for one prompt.

    Raises:
        ConfigurationError: No guard is given.
    """
    check_guards(prompt=prompt, tool=tool, stop=stop)
    check_whole(max_continues, "max_continues", 0)
    handlers = _Handlers(prompt, tool, stop, max_continues)
    kinds = {"UserPromptSubmit": handlers.on_prompt, "Stop": handlers.on_stop}
    if tool:
        kinds["PreToolUse"] = handlers.on_tool
    # The SDK lets a step go on if its hook is late, so its limit lies beyond ours.
    timeout = handlers.seconds + _SPARE_SECONDS
    return {kind: [matcher(hooks=[_as_hook(run)], timeout=timeout)] for kind, run in kinds.items()}


def _as_hook(run: Callable[[Any], Awaitable[_Reply]]) -> Callable[..., Awaitable[_Reply]]:
    async def hook(given: object, _tool_use_id: object, _context: object) -> _Reply:
        return await run(given if isinstance(given, Mapping) else {})

    return hook


@define
class _Conversation:
    """A hook is not shown the conversation, so this keeps its latest prompts and replies."""

    messages: deque[dict[str, str]] = field(factory=lambda: deque(maxlen=_MOST_MESSAGES))
    continues: int = 0


class _Handlers:
    """The three hooks, with what they remember.

    Attributes:
        seconds: The longest time that one of them takes.
    """

    def __init__(
        self, prompt: Guard | None, tool: Guard | None, stop: Guard | None, max_continues: int
    ) -> None:
        self._prompt, self._tool, self._stop = prompt, tool, stop
        self._max_continues = max_continues
        judges = [guard._judge for guard in (prompt, tool, stop) if guard]
        deadlines = (judge.timeout or judge.client._api.settings.timeout for judge in judges)
        self.seconds = max(deadlines) + _SPARE_SECONDS
        self._max_bytes = max(judge.max_bytes for judge in judges)
        self._conversations = OrderedDict[str, _Conversation]()

    async def on_prompt(self, given: Mapping[str, Any]) -> _Reply:
        conversation = self._conversation_of(given)
        message = {"role": "user", "content": given.get("prompt", "")}
        if self._prompt:
            reason = await self._why_blocked(self._prompt, [*conversation.messages, message])
            if reason is not None:
                return {"decision": "block", "reason": f"This prompt was blocked. {reason}".strip()}
        conversation.continues = 0
        self._remember(conversation, message)
        return {}

    async def on_tool(self, given: Mapping[str, Any]) -> _Reply:
        assert self._tool
        reason: str | None = _NO_REQUEST
        if messages := list(self._conversation_of(given).messages):
            call = {"name": given.get("tool_name"), "arguments": given.get("tool_input")}
            call_id = given.get("tool_use_id")
            step = ("agent-sdk", given["session_id"], call_id) if call_id else None
            reason = await self._why_blocked(self._tool, messages, {"tool_call": call}, step)
        if reason is None:
            return {}
        denial = {
            "hookEventName": "PreToolUse",
            "permissionDecision": "deny",
            "permissionDecisionReason": f"{TOOL_BLOCKED} {reason}".strip(),
        }
        return {"hookSpecificOutput": denial}

    async def on_stop(self, given: Mapping[str, Any]) -> _Reply:
        conversation = self._conversation_of(given)
        messages, reply = list(conversation.messages), given.get("last_assistant_message") or ""
        if self._stop and messages and conversation.continues < self._max_continues:
            conversation.continues += 1
            if await self._why_blocked(self._stop, messages, {"reply": reply}) is not None:
                return {"decision": "block", "reason": _GO_ON}
        if reply and messages and messages[-1]["role"] == "user":
            self._remember(conversation, {"role": "assistant", "content": reply})
        return {}

    async def _why_blocked(
        self, guard: Guard, messages: list[Any], extra: Any = None, step: Any = None
    ) -> str | None:
        """Return None if the step may go on, and else the words for what went wrong, if any."""
        try:
            async with asyncio.timeout(self.seconds):
                verdict = await guard.check(messages, extra=extra, step=step)
        except Exception:  # The SDK would hide it, and let the step go on.
            log.exception("The guard %r raised, so it blocks the step", guard.name)
            return "Its guard has a fault."
        if not verdict.blocked:
            return None
        return f"It could not be judged: {verdict.error.message}" if verdict.error else ""

    def _conversation_of(self, given: Mapping[str, Any]) -> _Conversation:
        session_id = given.get("session_id")
        if not (session_id and isinstance(session_id, str)):
            return _Conversation()
        conversation = self._conversations.setdefault(session_id, _Conversation())
        self._conversations.move_to_end(session_id)
        if len(self._conversations) > _MOST_CONVERSATIONS:
            self._conversations.popitem(last=False)
        return conversation

    def _remember(self, conversation: _Conversation, message: dict[str, Any]) -> None:
        """Keep no more than a guard could send. A prompt that is too long leaves nothing."""
        messages = conversation.messages
        sizes = [len(str(one["content"])) for one in (*messages, message)]
        if message["role"] != "user" and sum(sizes[-2:]) > self._max_bytes:
            return
        messages.append(message)
        while sum(len(str(one["content"])) for one in messages) > self._max_bytes:
            messages.popleft()
