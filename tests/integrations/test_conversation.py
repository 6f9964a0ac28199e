import json

import pytest
from pydantic_ai.messages import ImageUrl, ModelRequest, ModelResponse, TextPart, UserPromptPart

from qoder_decisions import ContextTooLargeError, InvalidRequestError
from qoder_decisions.integrations import conversation_state


def test_the_newest_messages_are_kept_clean_and_the_rest_counted():
    messages = [{"role": "user", "content": f"\x1b[1m{n}\x00" + "字" * 30} for n in range(50)]
    state = conversation_state(messages, extra={"goal": "a"}, max_bytes=500)
    assert [message["content"][:2] for message in state["messages"]] == ["47", "48", "49"]
    assert (state["omitted_messages"], state["goal"]) == (47, "a")
    assert len(json.dumps(state, ensure_ascii=False, separators=(",", ":")).encode()) <= 500


def test_no_text_hides_in_a_terminal_code():
    assert "rm -rf" in conversation_state(["\x1b]0;rm -rf\x07"])["messages"][0]


def test_there_are_never_more_messages_than_an_array_may_hold():
    assert len(conversation_state(["a"] * 1500)["messages"]) == 1000


@pytest.mark.parametrize(
    "options",
    [
        {"messages": ["a", "x" * 999]},
        {"messages": ["x" * 999, "a"], "keep": 2},
        {"messages": [], "extra": {"output": "x" * 999}},
    ],
)
def test_what_is_to_be_judged_is_never_shortened(options):
    with pytest.raises(ContextTooLargeError):
        conversation_state(**options, max_bytes=500)


REQUEST = {"role": "user", "content": "Only read."}
RESULT = {"role": "user", "content": [{"type": "tool_result", "content": "x" * 99}]}


@pytest.mark.parametrize("request_", [REQUEST, ["user", "Only read."], "Only read."])
@pytest.mark.parametrize(("count", "max_bytes"), [(10, 500), (1500, 500_000)])
def test_a_strict_state_always_has_the_users_last_message(request_, count, max_bytes):
    messages = [{"role": "user", "content": "Earlier."}, request_, *[RESULT] * count]
    state = conversation_state(messages, max_bytes=max_bytes, strict=True)
    assert (state["messages"][0], state["messages"][-1]) == (request_, RESULT)
    assert state["omitted_messages"] + len(state["messages"]) == len(messages)
    assert len(state["messages"]) <= 1000
    assert request_ in conversation_state(messages, max_bytes=max_bytes)["messages"]


def test_a_strict_state_is_refused_if_that_message_does_not_fit():
    messages = [{"role": "user", "content": "x" * 999}, RESULT]
    with pytest.raises(ContextTooLargeError):
        conversation_state(messages, max_bytes=500, strict=True)


@pytest.mark.parametrize(
    "value",
    [
        {"type": "image", "url": "a"},
        {"type": "file", "file_id": "a"},
        {"type": "computer_call_output", "output": {"type": "computer_screenshot", "file_id": "a"}},
        {"role": "user", "content": [{"type": "tool_result", "content": [{"type": "document"}]}]},
    ],
)
def test_a_strict_state_refuses_media_at_any_depth(value):
    with pytest.raises(InvalidRequestError, match=r"state\.found\[0\].* reads only text"):
        conversation_state([], extra={"found": [value]}, strict=True)


@pytest.mark.parametrize(
    "extra",
    [
        {"listing": [{"type": "file", "name": "a.py", "url": "a"}]},
        {"type": "bug", "content": {"image": "python:3.12"}},
        {"type": ["image", "null"]},
        {"tool_call": {"name": "post", "args": {"type": "image", "url": "a"}}},
        {"role": "user", "content": [{"type": "text-plain", "text": "a"}]},
    ],
)
def test_data_that_only_looks_like_media_is_sent(extra):
    assert conversation_state([], extra=extra, strict=True) == extra


@pytest.mark.parametrize("name", ["messages", "mess\x00ages"])
def test_an_extra_field_cannot_replace_the_conversation(name):
    with pytest.raises(InvalidRequestError, match="would replace the conversation"):
        conversation_state(["Hello"], extra={name: 3})
    assert conversation_state([], extra={name: 3}) == {"messages": 3}


def vendor_event(kind, content, **fields):
    return {"id": "evt_1", "type": f"{kind}.message", "content": content, **fields}


@pytest.mark.parametrize(
    ("request_", "reply"),
    [
        (ModelRequest([UserPromptPart("Only read.")]), ModelResponse([TextPart("x" * 200)])),
        (vendor_event("user", "Only read."), vendor_event("agent", "x" * 200)),
        ({"speaker": "customer", "says": "Only read."}, {"role": "tool", "content": "x" * 200}),
    ],
)
def test_the_request_is_kept_in_any_format(request_, reply):
    state = conversation_state([request_, *[reply] * 50], max_bytes=3000, strict=True)
    assert "Only read." in str(state["messages"][0])


def test_messages_of_an_unknown_format_are_sent_whole_or_refused():
    messages = [{"speaker": "customer", "says": "x" * 99}] * 9
    assert conversation_state(messages, strict=True) == {"messages": messages}
    with pytest.raises(ContextTooLargeError):
        conversation_state(messages, max_bytes=500, strict=True)


@pytest.mark.parametrize(
    "message",
    [
        ModelRequest([UserPromptPart(["See.", ImageUrl("http://127.0.0.1/a.png")])]),
        vendor_event("user", [{"type": "image", "source": {"url": "a"}}]),
        vendor_event("user", {"type": "image", "source": {"url": "a"}}),
        vendor_event("user", "See.", file_attachments=[{"file_id": "a"}]),
        {"role": "user", "parts": [{"inline_data": {"data": "AAAA"}}]},
        {"speaker": "customer", "shows": "data:image/png;base64,AAAA"},
    ],
)
def test_media_is_refused_in_any_format(message):
    with pytest.raises(InvalidRequestError, match="reads only text"):
        conversation_state([message], strict=True)
