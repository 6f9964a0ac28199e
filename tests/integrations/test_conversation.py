import json

import pytest

from qoder_decisions import ContextTooLargeError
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
