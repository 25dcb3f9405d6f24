"""The message shapes of today's SDKs: what was said is read, and the rest is skipped."""

from types import SimpleNamespace

import pytest

from matcher import InputError
from matcher.runtime.text.messages import ASSISTANT, USER, Turn, read_conversation

ASK, ANSWER, HIDDEN = "Where is my parcel?", "Which order?", "The user seems upset"
TURNS = (Turn(USER, ASK), Turn(ASSISTANT, ANSWER))
SHAPES = {
    "OpenAI's chat": [
        {"role": "user", "content": ASK},
        {"role": "assistant", "content": None, "function_call": {"name": "track"}},
        {"role": "function", "name": "track", "content": HIDDEN},
        {"role": "assistant", "content": ANSWER},
    ],
    "OpenAI's responses": [
        {"type": "message", "role": "user", "content": [{"type": "input_text", "text": ASK}, {"type": "input_image"}]},
        {"type": "reasoning", "summary": [], "content": [{"type": "reasoning_text", "text": HIDDEN}]},
        {"type": "function_call", "name": "track", "arguments": "{}"},
        {"type": "function_call_output", "output": HIDDEN},
        {"type": "web_search_call", "status": "completed"},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": ANSWER}]},
    ],
    "Anthropic": [
        {"role": "user", "content": ASK},
        {"role": "assistant", "content": [{"type": "thinking", "thinking": HIDDEN}, {"type": "tool_use"}]},
        {"role": "user", "content": [{"type": "tool_result", "content": HIDDEN}]},
        {"role": "assistant", "content": [{"type": "text", "text": ANSWER}]},
    ],
    "Gemini": [
        {"role": "user", "parts": [ASK, {"inline_data": {}}]},
        {"role": "model", "parts": [{"functionCall": {"name": "track"}}]},
        {"role": "model", "parts": [{"text": HIDDEN, "thought": True}, {"text": ANSWER}]},
    ],
    "Vercel": [
        {"role": "user", "content": ASK, "parts": [{"type": "text", "text": ASK}]},
        {"role": "assistant", "parts": [{"type": "reasoning", "text": HIDDEN}, {"type": "text", "text": ANSWER}]},
    ],
    "OpenTelemetry": [
        {"role": "user", "parts": [{"type": "text", "content": ASK}]},
        {"role": "assistant", "parts": [{"type": "reasoning", "content": HIDDEN}, {"type": "text", "content": ANSWER}]},
    ],
    "OpenAI's Realtime": [
        {"type": "message", "role": "user", "content": [{"type": "input_audio", "transcript": ASK}]},
        {"type": "message", "role": "user", "content": [{"type": "input_audio", "transcript": None}]},
        {"type": "message", "role": "assistant", "content": [{"type": "output_audio", "transcript": ANSWER}]},
    ],
    "OpenAI's spoken answers": [
        {"role": "user", "content": ASK},
        {"role": "assistant", "content": None, "audio": {"id": "a", "transcript": ANSWER}},
    ],
    "LlamaIndex": [
        {"role": "user", "blocks": [{"block_type": "text", "text": ASK}, {"block_type": "image", "url": "x"}]},
        {
            "role": "assistant",
            "blocks": [{"block_type": "thinking", "content": HIDDEN}, {"block_type": "text", "text": ANSWER}],
        },
    ],
    "Gemini's steps": [
        {"type": "user_input", "content": [{"type": "text", "text": ASK}]},
        {"type": "thought", "summary": [{"type": "text", "text": HIDDEN}]},
        {"type": "google_search_result", "result": []},
        {"type": "model_output", "content": [{"type": "text", "text": ANSWER}]},
    ],
    "LangChain.js": [
        {"lc": 1, "type": "constructor", "id": ["langchain_core", "messages", name], "kwargs": {"content": text}}
        for name, text in [("SystemMessage", HIDDEN), ("HumanMessage", ASK), ("AIMessageChunk", ANSWER)]
    ],
    "Bedrock": [
        {"role": "user", "content": [{"text": ASK}, {"cachePoint": {}}, {"toolResult": {}}]},
        {"role": "assistant", "content": [{"reasoningContent": {}}, {"text": ANSWER}]},
    ],
    "pairs": [("system", HIDDEN), ("human", ASK), ["ai", [{"type": "text", "text": ANSWER}]]],
    "objects": [
        SimpleNamespace(type="human", content=ASK),
        SimpleNamespace(type="function_call", name="track"),
        SimpleNamespace(role="model", parts=[SimpleNamespace(text=None), SimpleNamespace(text=ANSWER, thought=None)]),
    ],
}


@pytest.mark.parametrize("shape", SHAPES)
def test_speech_is_read_and_the_rest_is_skipped(shape):
    assert read_conversation(SHAPES[shape]) == TURNS


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ({"type": "visitor", "content": ASK}, "unknown role 'visitor'"),
        ({"type": "message", "content": ASK}, "unknown role"),
        ({"type": "text", "text": ASK}, "unknown role 'text'"),
        ({"type": "customer_said", "words": ASK}, "unknown role 'customer_said'"),
        ({"role": "user", "text": ASK}, "rename its key 'text'"),
        ({"role": "user", "content": None, "body": ASK}, "rename its key 'body'"),
        ({"role": "user", "said": ASK}, "no content, parts or blocks"),
        (
            {"role": "user", "content": [{"type": "speech", "words": ASK}]},
            r"content\[0\] is a part of an unknown shape",
        ),
        ({"role": "user", "content": [{"type": "text", "value": ASK}]}, "unknown shape"),
        ({"role": "user", "content": [{"type": "text", "text": {"value": ASK}}]}, "unknown shape"),
        ({"role": "user", "parts": [{"words": ASK}]}, "unknown shape"),
        ({"parts": [{"text": ASK}]}, "unknown role None"),
        ({"role": ["user"], "content": ASK}, "unknown role"),
        ({"role": "user", "parts": {"text": ASK}}, "parts must be"),
        ({"role": "user", "content": 0}, "content must be"),
        ((ASK, ANSWER), "unknown role"),
        (("user", ASK, ANSWER), "give only strings"),
        (None, "give only strings"),
    ],
)
def test_text_is_never_dropped_for_its_shape(message, cause):
    with pytest.raises(InputError, match=rf"messages\[1\].*{cause}"):
        read_conversation([{"role": "user", "content": ASK}, message])


@pytest.mark.integration
def test_langchains_messages_as_objects_and_as_stored():
    from langchain_core import load, messages

    history = [
        messages.SystemMessage(HIDDEN),
        messages.HumanMessage([{"type": "text", "text": ASK}, {"type": "text-plain", "text": HIDDEN}]),
        messages.AIMessage("", tool_calls=[{"name": "track", "args": {}, "id": "1"}]),
        messages.ToolMessage(HIDDEN, tool_call_id="1"),
        messages.FunctionMessage(HIDDEN, name="track"),
        messages.AIMessageChunk([{"type": "reasoning", "reasoning": HIDDEN}, ANSWER]),
        messages.ChatMessage(ASK, role="user"),
    ]
    dumped = [message.model_dump() for message in history]
    for form in (history, dumped, messages.messages_to_dict(history), load.dumpd(history)):
        assert read_conversation(form) == (*TURNS, TURNS[0])
