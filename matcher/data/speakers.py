"""Who a file's speakers are."""

from matcher.data.columns import column_name
from matcher.data.layout import Layout
from matcher.runtime.errors import InputError
from matcher.runtime.text.messages import ASSISTANT, SKIPPED_ROLES, SPEAKERS, USER

SKIP = 0
_USERS = ("client", "visitor", "caller", "contact", "enduser", "guest", "requester", "lead", "inbound", "incoming")
_ASSISTANTS = ("operator", "support", "supportagent", "rep", "staff", "admin", "chatbot", "outbound", "outgoing")
USUAL_SPEAKERS = (
    SPEAKERS
    | dict.fromkeys(_USERS, USER)
    | dict.fromkeys((*_ASSISTANTS, "gpt", "chatgpt", "bard", "bing"), ASSISTANT)
    | dict.fromkeys((*SKIPPED_ROLES, "observation", "functioncall", "functionresponse", "toolcall"), SKIP)
)


class Speakers:
    """The usual speakers, and those that the user has named with `--role`."""

    def __init__(self, layout: Layout) -> None:
        self.given = {column_name(name): SPEAKERS.get(role, SKIP) for name, role in layout.roles.items()}
        self._roles = USUAL_SPEAKERS | self.given

    def __contains__(self, name: str) -> bool:
        return column_name(name) in self._roles

    def role(self, name: str) -> int:
        """`USER`, `ASSISTANT` or `SKIP`. Raises `InputError` for an unknown speaker."""
        role = self._roles.get(column_name(name), self._roles.get("*"))
        if role is None:
            raise InputError(
                f"unknown speaker {name[:40]!r}; say who that is with --role NAME=user, "
                "--role NAME=assistant or, for all other names, --role '*=assistant'"
            )
        return role
