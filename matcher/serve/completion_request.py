"""A request to OpenAI's chat completions, and whether approved text can satisfy it."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field, SkipValidation, StrictBool

from matcher.runtime.errors import InputError
from matcher.serve.schemas import Message

_INSTRUCTIONS = ("system", "developer")
_TEXT_PARTS = ("text", "refusal")
# Each of these asks for something that only the upstream has.
_DEMANDS = ("logprobs", "logit_bias", "audio", "web_search_options", "moderation", "prediction")


class CompletionRequest(BaseModel):
    """Any other field of OpenAI's is taken too. The upstream gets them all as they came."""

    model_config = ConfigDict(
        extra="allow",
        json_schema_extra={
            "examples": [{"model": "any", "messages": [{"role": "user", "content": "Where is my parcel?"}]}]
        },
    )

    messages: SkipValidation[list[Message]]
    stream: StrictBool | None = False
    metadata: SkipValidation[dict[str, Any] | None] = Field(None, description="The `where` of the pool's reply")

    def option(self, name: str) -> Any:
        return (self.model_extra or {}).get(name)

    @property
    def wants_usage(self) -> bool:
        return bool(_field(self.option("stream_options"), "include_usage"))

    def obstacle(self) -> str | None:
        """Why no stored text could be the answer, if none could. Raises `InputError` unless there are messages."""
        messages: Any = self.messages
        if not isinstance(messages, list) or not messages or not all(_field(one, "role") for one in messages):
            raise InputError("messages must be a list of one or more objects, each with a role and a content")
        last: dict[str, Any] = next((one for one in reversed(messages) if one["role"] not in _INSTRUCTIONS), {})
        parts = (part for one in messages if isinstance(one.get("content"), list) for part in one["content"])
        choice = self.option("tool_choice") or self.option("function_call")
        if last.get("role") in ("tool", "function"):
            return "tool_result"
        if any(isinstance(part, dict) and part.get("type") not in _TEXT_PARTS for part in parts):
            return "not_text"
        if last.get("role") != "user" or not _says_anything(last.get("content")):
            return "no_question"
        if choice not in (None, "auto", "none") and _field(_field(choice, "allowed_tools"), "mode") != "auto":
            return "tool_call"
        if self.option("response_format") not in (None, {"type": "text"}):
            return "response_format"
        if self.option("n") not in (None, 1):
            return "several_choices"
        if self.option("modalities") not in (None, ["text"]):
            return "modalities"
        return next((name for name in _DEMANDS if _is_demanded(name, self.option(name))), None)

    def obstacle_to(self, text: str) -> str | None:
        """Why this text cannot be sent whole, if it cannot. Any tokenizer gives a word a token at least."""
        stop, most = self.option("stop"), self.option("max_completion_tokens") or self.option("max_tokens")
        if isinstance(most, int) and most < len(text.split()):
            return "max_tokens"
        stops = stop if isinstance(stop, list) else [stop]
        return "stop" if any(isinstance(one, str) and one and one in text for one in stops) else None


def _says_anything(content: object) -> bool:
    """The pool passes over an empty message, and would answer the one before it again."""
    texts = [_field(part, "text") or part for part in content] if isinstance(content, list) else [content]
    return any(isinstance(text, str) and text.strip() for text in texts)


def _is_demanded(name: str, value: object) -> bool:
    return bool(value) or (name == "web_search_options" and value is not None)  # an empty object turns search on


def _field(holder: object, name: str) -> Any:
    return holder.get(name) if isinstance(holder, dict) else None
