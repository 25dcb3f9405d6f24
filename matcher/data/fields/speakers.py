"""The role of each speaker in a file."""

from matcher.data.fields.columns import FROM_ASSISTANT, FROM_USER, column_name
from matcher.data.files.tally import ChoiceNeededError
from matcher.data.layout import Layout
from matcher.runtime.text.messages import ASSISTANT, SKIPPED_ROLES, SPEAKERS, USER
from matcher.runtime.text.notes import names_note, read_flag

SKIP, NOTE = 0, -1
_USERS = (
    *("client", "visitor", "caller", "contact", "enduser", "guest", "requester", "lead", "prompter"),
    *("inbound", "incoming"),
)
_ASSISTANTS = ("operator", "support", "supportagent", "rep", "staff", "admin", "chatbot", "outbound", "outgoing")
KNOWN_SPEAKERS = (
    SPEAKERS
    | dict.fromkeys(_USERS, USER)
    | dict.fromkeys((*_ASSISTANTS, "gpt", "chatgpt", "bard", "bing"), ASSISTANT)
    | dict.fromkeys((*SKIPPED_ROLES, "observation", "functioncall", "functionresponse", "toolcall", "activity"), SKIP)
)


class Speakers:
    """The usual speakers, and those that the user has named with `--role`."""

    def __init__(self, layout: Layout) -> None:
        self._given = {column_name(name): SPEAKERS.get(role, SKIP) for name, role in layout.roles.items()}
        self._roles = KNOWN_SPEAKERS | self._given

    def find(self, name: str, title: str = "") -> int | None:
        """`USER`, `ASSISTANT`, `SKIP` or `NOTE` for a speaker who is known by name, in the column of this title."""
        key = column_name(name)
        if key not in self._given:
            flag = read_flag(name) if title in (*FROM_USER, *FROM_ASSISTANT) else None
            if flag is not None:
                return USER if flag == (title in FROM_USER) else ASSISTANT
            if names_note(key):
                return NOTE
        return self._roles.get(key)

    def role(self, name: str, title: str = "") -> int:
        """As `find`, but for any speaker. Raises `InputError` for one who is unknown."""
        role = self.find(name, title)
        if role is None:
            role = self._given.get("*")
        if role is None:
            raise ChoiceNeededError(
                f"unknown speaker {name[:40]!r}",
                "say who that is with --role NAME=user, --role NAME=assistant or, for all other names, "
                "--role '*=assistant'",
                "roles",
                name,
            )
        return role
