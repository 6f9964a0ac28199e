"""Conversations drawn at random, each built with its own library's types."""

import base64
from typing import NamedTuple

import claude_agent_sdk as claude
import ollama
from agents import HandoffInputData, nest_handoff_history
from anthropic import types as anthropic
from google.genai import types as gemini
from langchain_core import messages as langchain
from openai.types import responses as openai
from pydantic_ai import messages as pydantic

PICTURE = b"\x89PNG" + bytes(range(256)) * 3
BASE64 = base64.b64encode(PICTURE).decode()
CIPHERTEXT = "Zq3" * 200
URL = f"data:image/png;base64,{BASE64}"


class Format(NamedTuple):
    """How to make a user's text, a user's picture, the model's thought, and a tool's result."""

    user: object
    picture: object
    thought: object
    result: object


def _anthropic_picture():
    source = anthropic.Base64ImageSourceParam(type="base64", media_type="image/png", data=BASE64)
    return anthropic.ImageBlockParam(type="image", source=source)


def _anthropic_result(text):
    return anthropic.ToolResultBlockParam(type="tool_result", tool_use_id="1", content=text)


ANTHROPIC = Format(
    lambda text: anthropic.UserMessageParam(role="user", content=text),
    lambda: anthropic.UserMessageParam(role="user", content=[_anthropic_picture()]),
    lambda: anthropic.AssistantMessageParam(
        role="assistant",
        content=[
            anthropic.ThinkingBlock(type="thinking", thinking="Hm.", signature=CIPHERTEXT),
            anthropic.RedactedThinkingBlock(type="redacted_thinking", data=CIPHERTEXT),
        ],
    ),
    lambda text: anthropic.UserMessageParam(role="user", content=[_anthropic_result(text)]),
)
OPENAI = Format(
    lambda text: openai.EasyInputMessageParam(role="user", content=text),
    lambda: openai.EasyInputMessageParam(
        role="user",
        content=[openai.ResponseInputImageParam(type="input_image", image_url=URL, detail="auto")],
    ),
    lambda: openai.ResponseReasoningItemParam(
        id="1", type="reasoning", summary=[], encrypted_content=CIPHERTEXT
    ),
    lambda text: openai.response_input_item_param.FunctionCallOutput(
        type="function_call_output", call_id="1", output=text
    ),
)
GEMINI = Format(
    lambda text: gemini.Content(role="user", parts=[gemini.Part(text=text)]),
    lambda: gemini.Content(
        role="user", parts=[gemini.Part.from_bytes(data=PICTURE, mime_type="image/png")]
    ),
    lambda: gemini.Content(
        role="model", parts=[gemini.Part(text="Hm.", thought_signature=CIPHERTEXT.encode())]
    ),
    lambda text: gemini.Content(
        role="user", parts=[gemini.Part.from_function_response(name="f", response={"r": text})]
    ),
)


def _wrapped(wrap, known):
    return Format(*(lambda *text, make=make: wrap(make(*text)) for make in known))


FORMATS = {
    "OpenAI": OPENAI,
    "OpenAI, after a handoff": OPENAI,
    "Anthropic": ANTHROPIC,
    "Gemini": GEMINI,
    "Gemini, as JSON": _wrapped(lambda c: c.model_dump(mode="json", by_alias=True), GEMINI),
    "Ollama": Format(
        lambda text: ollama.Message(role="user", content=text),
        lambda: ollama.Message(role="user", content="See.", images=[ollama.Image(value=PICTURE)]),
        lambda: ollama.Message(role="assistant", content="", thinking="Hm."),
        lambda text: ollama.Message(role="tool", content=text),
    ),
    "LangChain": Format(
        langchain.HumanMessage,
        lambda: langchain.HumanMessage(
            [langchain.content.create_image_block(base64=BASE64, mime_type="image/png")]
        ),
        lambda: langchain.AIMessage(
            [langchain.content.create_reasoning_block("Hm.", signature=CIPHERTEXT)],
            additional_kwargs={"reasoning": {"encrypted_content": CIPHERTEXT}},
        ),
        lambda text: langchain.ToolMessage(text, tool_call_id="1", artifact=BASE64),
    ),
    "Pydantic AI": Format(
        lambda text: pydantic.ModelRequest([pydantic.UserPromptPart(text)]),
        lambda: pydantic.ModelRequest(
            [pydantic.UserPromptPart([pydantic.BinaryContent(PICTURE, media_type="image/png")])]
        ),
        lambda: pydantic.ModelResponse(
            [
                pydantic.ThinkingPart("Hm.", signature=CIPHERTEXT),
                pydantic.TextPart("So.", provider_details={"thought_signature": CIPHERTEXT}),
            ]
        ),
        lambda text: pydantic.ModelRequest([pydantic.ToolReturnPart("f", text, "1")]),
    ),
    "An agent SDK's stream": Format(
        claude.UserMessage,
        lambda: claude.UserMessage([claude.ToolResultBlock("1", [_anthropic_picture()])]),
        lambda: claude.AssistantMessage([claude.ThinkingBlock("Hm.", CIPHERTEXT)], "model"),
        lambda text: claude.UserMessage([claude.ToolResultBlock("1", text)]),
    ),
    "An agent SDK's history": _wrapped(
        lambda message: claude.SessionMessage(message["role"], "u", "s", message), ANTHROPIC
    ),
    "One that we do not know": Format(
        lambda text: {"speaker": "customer", "says": text},
        lambda: {"speaker": "customer", "shows": {"kind": "png", "bits": BASE64}},
        lambda: {"speaker": "robot", "mind": {"sealed": CIPHERTEXT}},
        lambda text: {"speaker": "machine", "says": text},
    ),
}


def draw_chat(random, name):
    """Return some messages, and the user's last request among them."""
    form, messages = FORMATS[name], []
    for turn in range(random.randint(1, 3)):
        if random.random() < 0.3:
            messages.append(form.picture())
        request = f"Request {turn}. " + "Please. " * random.choice([1, 1, 1, 100, 1000])
        messages.append(form.user(request))
        for _ in range(random.choice([0, 2, 30])):
            messages += [form.thought(), form.result("Data. " * random.choice([1, 50, 300]))]
    if "handoff" in name:
        nested = nest_handoff_history(HandoffInputData(tuple(messages), (), ()))
        messages = [*nested.input_history, *[form.result("Data. " * 300)] * random.choice([0, 9])]
    return messages, request.strip()
