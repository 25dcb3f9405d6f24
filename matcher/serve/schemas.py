"""Requests and answers. The library checks messages and options, so an error reads the same here as in Python.

No example changes a pool, since someone will try them on a live one: each is a draft, a dry run, or names nothing.
"""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, SkipValidation

from matcher.runtime.pool.bound import Bound
from matcher.runtime.pool.edit.imports import MIN_COUNT
from matcher.runtime.results import PoolEntry, Ranked, Reply

EXAMPLE_REPLY_ID, EXAMPLE_CHAT_ID = "id-of-your-reply", "id-of-your-chat"


def example(**body: Any) -> ConfigDict:
    """The `model_config` that shows this body at `/docs`."""
    return ConfigDict(json_schema_extra={"examples": [body]})


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")  # a misspelt option must not be ignored

    def arguments(self) -> dict[str, Any]:
        """The fields as the library's keyword arguments. An option that is null takes its default."""
        fields = type(self).model_fields
        return {name: value for name, value in self if value is not None or fields[name].is_required()}


class OfTenant(Body):
    """For the console's own routes."""

    where: dict[str, Any] = Field(default_factory=dict)


class Part(BaseModel):
    type: str | None = None
    text: str | None = None


class Message(BaseModel):
    role: str
    content: str | list[Part] | None = None


class Conversation(Body):
    messages: SkipValidation[list[str] | list[Message] | str]


class Candidate(BaseModel):
    id: str | int
    text: str


class RankRequest(Conversation):
    model_config = example(
        messages=["I need a table for two"], candidates=["Which city?", "Your refund is on its way."]
    )

    candidates: SkipValidation[list[str] | list[Candidate] | dict[str, str] | None] = None
    list_name: str | None = Field(None, alias="list", description="In place of candidates, one of the server's lists")
    top_k: SkipValidation[int | None] = Field(None, json_schema_extra={"minimum": 1})


class ReplyRequest(Conversation):
    model_config = example(messages=["Where is my parcel?"], top_k=3)

    top_k: SkipValidation[int | None] = 3
    min_probability: SkipValidation[float | None] = Field(None, description="By default, the pool's own threshold")
    where: SkipValidation[dict[str, Any] | None] = None
    exclude_ids: SkipValidation[list[str] | None] = None
    exclude_sent: bool | None = False
    strategy: Literal["combined", "keywords"] | None = "combined"
    prefix: SkipValidation[str | None] = None
    values: SkipValidation[dict[str, str] | None] = None
    allow_blanks: bool | None = False


class ExplainRequest(Conversation):
    model_config = example(messages=["I need a table for two"], candidate="Which city?")

    candidate: SkipValidation[str]


class NewEntry(BaseModel):
    text: str
    id: str | None = None
    questions: list[str] = []
    counterexamples: list[str] = []
    metadata: dict[str, Any] = {}
    blanks: list[str] = []


class AddRequest(BaseModel):
    model_config = example(
        replies=[
            {
                "id": EXAMPLE_REPLY_ID,
                "text": "We wrap gifts for free.",
                "questions": ["Can you wrap it?"],
                "metadata": {"status": "draft"},
            }
        ]
    )

    replies: SkipValidation[list[str | NewEntry]]
    force: bool | None = False


class UpdateRequest(Body):
    model_config = example(questions=["Can you wrap it?", "It is a present"])

    text: SkipValidation[str | None] = None
    questions: SkipValidation[list[str] | None] = None
    counterexamples: SkipValidation[list[str] | None] = None
    metadata: SkipValidation[dict[str, Any] | None] = None
    blanks: SkipValidation[list[str] | None] = None


class NewChat(BaseModel):
    messages: list[str] | list[Message]
    id: str | None = None
    metadata: dict[str, Any] = {}


class ChatsRequest(Body):
    model_config = example(
        chats=[{"id": EXAMPLE_CHAT_ID, "messages": ["Do you sell vouchers?", "Yes, from $10."]}], dry_run=True
    )

    chats: SkipValidation[list[NewChat | list[str] | list[Message]]]
    min_count: SkipValidation[int | None] = Field(MIN_COUNT, json_schema_extra={"minimum": 1})
    keep: SkipValidation[list[str] | None] = Field(None, description="Words that are no details; the pool keeps them")
    mask: SkipValidation[dict[str, str] | None] = Field(None, description="Patterns of more details, by their names")
    keep_details: SkipValidation[bool | None] = False
    force: SkipValidation[bool | None] = False
    dry_run: bool | None = Field(False, description="Store nothing, and answer with the `replies` that would be")


class RestoreRequest(Body):
    model_config = example(revision=-1)

    revision: SkipValidation[int]
    where: SkipValidation[dict[str, Any] | None] = None
    force: SkipValidation[bool | None] = False


class FeedbackRequest(Conversation):
    model_config = example(messages=["Please call off my order"], reply_id=EXAMPLE_REPLY_ID, accepted=True)

    reply_id: SkipValidation[str | None] = None
    accepted: SkipValidation[bool | None] = None
    text: SkipValidation[str | None] = None
    chat_id: SkipValidation[str | None] = None
    metadata: SkipValidation[dict[str, Any] | None] = None


class RankAnswer(BaseModel):
    results: list[Ranked]
    fingerprint: str


class ReplyAnswer(BaseModel):
    results: list[Reply]
    fingerprint: str
    revision: int


class RepliesPage(BaseModel):
    results: list[PoolEntry]
    next: int | None = Field(description="The `after` of the next page, or null on the last one")
    total: int = Field(description="The replies that `where` lets through, whatever the search")
    matches: int = Field(description="Those of them that the search finds")
    revision: int
    tenant_key: str | None
    bound: Bound | None = Field(
        description="On wrong answers, if one is stored. Only a first page without a search has it"
    )


class Problem(BaseModel):
    message: str
