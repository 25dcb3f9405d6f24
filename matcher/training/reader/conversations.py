"""Conversations with a drawn pool, put together from its questions and from phrases, each with its right replies."""

import random
import re
from collections.abc import Callable
from typing import NamedTuple

from matcher.runtime.text.messages import ASSISTANT, USER, Turn
from matcher.training.reader.pools import DrawnPool
from matcher.training.reader.sources import Phrases, Topic, filled

Right = set[str | None]  # the ids of replies; None is silence
_TERSE = 22  # characters of a question that is little more than the name of a thing
_NAME = re.compile(r"(?<=[a-z,] )[A-Z]\w{2,}(?: [A-Z]\w+)*")
_CLAUSE_END = re.compile(r"(?<=[.,!?])\s+")


class Conversation(NamedTuple):
    turns: list[Turn]
    right: Right
    shape: str


class NotPossible(Exception):
    """The pool has no topic for this shape."""


class Composer:
    """Each shape is a method that says the last turns of a conversation, and returns what is right after them."""

    def __init__(self, pool: DrawnPool, phrases: Phrases, off_topic: list[str], rng: random.Random) -> None:
        self.pool, self.phrases, self.off_topic, self.rng = pool, phrases, off_topic, rng
        self.turns: list[Turn] = []
        self.shapes: dict[Callable[[], Right], float] = {
            self.plain: 44,
            self.with_asides: 9,
            self.with_details: 14,
            self.named_in_text: 3,
            self.mail: 4,
            self.second_request: 6,
            self.corrected: 4,
            self.small_talk: 3,
            self.after_answer: 5,
            self.asked_to_go_on: 3,
            self.offered: 6,
            self.withdrawn: 1.5,
            self.refused: 7,
            self.follow_up: 7,
            self.switched: 5,
            self.chosen: 2,
            self.assistant_last: 1.5,
        }

    def compose(self) -> Conversation:
        pool, rng = self.pool, self.rng
        if pool.conversations and (
            rng.random() < (0.25 if pool.source.is_written else 0.65) or not pool.source.has_rewordings
        ):
            turns, reply, name = rng.choice(pool.conversations)
            right: Right = {reply} if reply else {None, "thanks", "goodbye", "no", "greeting", "human"}
            return Conversation(list(turns), self._within_pool(right), f"real {name}")
        while True:
            (shape,) = rng.choices(list(self.shapes), list(self.shapes.values()))
            self.turns = []
            try:
                if shape != self.small_talk and rng.random() < (0.25 if shape == self.plain else 0.4):
                    self._earlier_exchanges()
                return Conversation(self.turns, self._within_pool(shape()), shape.__name__)
            except NotPossible:
                continue

    # Shapes

    def plain(self) -> Right:
        text, right = self._request()
        if self.turns and self.rng.random() < 0.3:
            text = self._pick("user.lead_in") + text
        self._user(text)
        return right

    def with_asides(self) -> Right:
        """A request among greetings, fillers and remarks, in one message or in several."""
        text, right = self._request()
        before = [self._pick(f"user.{kind}") for kind in ("greeting", "vague", "aside") if self.rng.random() < 0.3]
        after = [self._pick(f"user.{kind}") for kind in ("aside", "filler", "filler") if self.rng.random() < 0.35]
        if self.rng.random() < 0.3:
            self._user(" ".join([*before, text, *after]))
        else:
            self._user(*before, *self._in_pieces(text), *after)
        return right

    def with_details(self) -> Right:
        """The agent asks for details, and the user gives them, or says more of the request."""
        rng = self.rng
        if rng.random() < 0.3:
            self._user(self._pick("user.vague"))
            self._agent(self._pick("agent.prompt"))
        text, right = self._request()
        self._user(*self._in_pieces(text))
        same = [question for id in right if id for question in self.pool.unseen.get(id, []) if question != text]
        for _ in range(rng.choice([1, 1, 1, 2, 2, 3, 4])):
            if rng.random() < 0.35:
                self._agent(self._pick("agent.holding"))
            kind = rng.random()
            if kind < 0.2 and same:
                self._agent(*[self._pick("agent.prompt")][: rng.randint(0, 1)])
                self._user(rng.choice(same))
            elif kind < 0.35:
                self._agent(self._pick("agent.holding"))
                self._user(self._pick(rng.choice(["user.filler", "user.aside", "user.thanks"])))
            else:
                self._agent_asks_for_detail(is_answered=True)
        return right

    def named_in_text(self) -> Right:
        """A name that one reply's text holds, and no question; or one that the pool lacks."""
        pool, rng = self.pool, self.rng
        topic = self._topic(lambda topic: pool.source.is_written and _NAME.search(topic.text))
        name = rng.choice(_NAME.findall(topic.text))
        holding = {id for id, text in pool.texts.items() if name.lower() in " ".join([text, *pool.stored[id]]).lower()}
        if len(holding) > 1:
            raise NotPossible
        self._user(self._pick("user.about_a_name").format(name))
        return {*holding} or {None}

    def mail(self) -> Right:
        text, right = self._request()
        rng = self.rng

        def some(kind: str, most: int) -> list[str]:
            return [self._pick(kind) for _ in range(rng.randint(0, most))]

        body = " ".join([*some("user.aside", 2), text, *some("user.aside", 1)])
        lines = [*some("mail.opening", 1), body, *some("mail.sign_off", 1), *some("mail.signature", 4)]
        if rng.random() < 0.6:
            lines.append(" ".join(some("mail.footer", 5)))
        self._user(rng.choice(["\n", "\n", "\n", " "]).join(lines).strip())
        return right

    def second_request(self) -> Right:
        """The first got no answer, or only a question. A second request is the one that waits."""
        first, first_right = self._request(unanswerable=0.3)
        self._user(first)
        text, right = self._request()
        if self.rng.random() < 0.5:
            self._agent_asks_for_detail(is_answered=False)
        elif self._within_pool(right) == {None}:
            right = right | self._within_pool(first_right) | {None}
        self._user(self._pick("user.lead_in") + text if self.rng.random() < 0.3 else text)
        return right

    def corrected(self) -> Right:
        self._exchange(self._topic(), is_answered=self.rng.random() < 0.7)
        text, right = self._request()
        if self.rng.random() < 0.5:
            topic = self._topic(lambda topic: topic.action or min(map(len, topic.questions)) < _TERSE)
            text, right = f"{topic.action.split()[0]} it" if topic.action else min(topic.questions, key=len), {topic.id}
        self._user(self._pick("user.correction").format(text))
        return right

    def small_talk(self) -> Right:
        kind = self.rng.choice(["greeting", "greeting", "thanks", "goodbye", "human", "human", "acknowledgement"])
        if self.rng.random() < 0.3:
            self._agent(self._pick("agent.greeting"))
        self._user(self._pick(f"user.{kind}"))
        return {None, "thanks", "yes"} if kind == "acknowledgement" else {kind}

    def after_answer(self) -> Right:
        """The request is done with, so its reply must not come again."""
        self._exchange(self._topic(stored=True))
        kind = self.rng.choice(
            ["thanks", "thanks", "goodbye", "acknowledgement", "complaint", "attachment", "human", "yes"]
        )
        if kind == "goodbye":
            if self.rng.random() < 0.5:
                self._user(self._pick("user.thanks"))
            self._agent(self._pick("agent.anything_else"))
            if self.rng.random() < 0.3:
                self._user(self._pick("user.no"))
                return {None, "goodbye", "no"}
        elif kind == "yes":
            self._agent(self._pick(self.rng.choice(["agent.did_it_help", "agent.anything_else"])))
        self._user(self._pick(f"user.{kind}"))
        return {None, "thanks", "yes"} if kind in ("acknowledgement", "yes") else {kind}

    def asked_to_go_on(self) -> Right:
        text, right = self._request()
        self._user(text)
        self._agent(self._pick("agent.go_on"))
        return self._yes_or_no(right)

    def asked_a_fact(self) -> Right:
        text, right = self._request()
        self._user(text)
        self._agent(self._pick("agent.fact"))
        self._user(self.phrases.pick_one_or_two(self.rng.choice(["user.yes", "user.no"]), self.rng))
        return right

    def offered(self) -> Right:
        topic, rng = self._topic(), self.rng
        start, pending = rng.random(), None
        if start < 0.35:
            self._user(self._pick(rng.choice(["user.greeting", "user.vague"])))
        elif start < 0.55:
            text, pending = self._request(unanswerable=0.3)
            self._user(text)
        elif start < 0.9:
            self._exchange(self._topic())
        offer = topic.offer or self._pick("agent.confirm").format(self._question(topic))
        if self.turns and self.turns[-1].speaker == ASSISTANT and rng.random() < 0.6:
            offer = f"{self.turns.pop().text} {offer}"
        self._agent(offer)
        if rng.random() < 0.2:
            text, right = self._request()
            self._user(f"{self._pick('user.no')}, {text}" if rng.random() < 0.6 else text)
            return right
        right = self._yes_or_no({topic.id})
        # After a no, the user's own request still waits.
        return right if topic.id in right or not pending or topic.id in pending else pending | (right - {None})

    def withdrawn(self) -> Right:
        self._user(self._request()[0])
        if self.rng.random() < 0.5:
            self._agent_asks_for_detail(is_answered=False)
        self._user(self._pick("user.withdrawal"))
        return {None, "goodbye", "no"}

    def refused(self) -> Right:
        """The words of a reply, in a message that does not want it, and perhaps asks for another."""
        rng = self.rng
        topic = self._topic(lambda topic: topic.refusal or min(map(len, topic.questions)) < _TERSE)
        terse = min(topic.questions, key=len).lower().rstrip("?.!")
        if topic.action and rng.random() < 0.4:
            refusal = self._pick("user.refusal").format(topic.action.split()[0])
        elif topic.refusal and (len(terse) >= _TERSE or rng.random() < 0.7):
            refusal = topic.refusal
        else:
            refusal = self._pick("user.refusal_of_thing").format(rng.choice(["", "a ", "the "]) + terse)
        if rng.random() < 0.3:
            self._user(self._question(topic))
            self._agent(*[self._pick("agent.go_on")][: rng.randint(0, 1)])
        if topic.refusal and rng.random() < 0.55:
            self._user(refusal)
            return {None}
        other = self._topic(lambda other: other is not topic)
        wanted = f"I just need to {other.action}" if other.action and rng.random() < 0.5 else self._question(other)
        self._user(self._pick("user.instead").format(refusal.rstrip(".!"), wanted))
        return {other.id}

    def follow_up(self) -> Right:
        """As in "How much is it?" after an answer on some subject."""
        topic = self._topic(lambda topic: topic.follow_ups)
        for _ in range(self.rng.choice([1, 1, 2])):
            self._exchange(self._topic(lambda other: other.subject == topic.subject and other is not topic))
        self._user(self.rng.choice(topic.follow_ups))
        return {topic.id}

    def switched(self) -> Right:
        """As in "and the spa?" or "sorry, I meant the spa"."""
        topic, rng = self._topic(lambda topic: topic.switches), self.rng
        before = self._topic(lambda other: other.aspect == topic.aspect and other is not topic)
        self._exchange(before, is_answered=rng.random() < 0.85)
        self._user(rng.choice([*topic.switches, self._pick("user.correction").format(f"the {topic.subject}")]))
        return {topic.id}

    def chosen(self) -> Right:
        """The agent asks which of two is meant."""
        topic, rng = self._topic(lambda topic: topic.follow_ups or topic.action), self.rng
        if topic.action:
            other = self._topic(lambda other: other.action and other is not topic)
            self._user(self._pick("user.vague"))
            self._agent(self._pick("agent.choice_of_action").format(*rng.sample([topic.action, other.action], 2)))
            self._user(rng.choice([topic.action, topic.action.split()[0], topic.action.split()[-1]]))
            return {topic.id}
        other = self._topic(lambda other: other.subject and other.subject != topic.subject)
        self.turns.clear()  # or an earlier subject would be meant
        self._user(rng.choice(topic.follow_ups))
        self._agent(self._pick("agent.choice").format(*rng.sample([topic.subject, other.subject], 2)))
        self._user(self._pick("user.choice").format(topic.subject))
        return {topic.id}

    def assistant_last(self) -> Right:
        """The user has said nothing since, or has sent only a picture."""
        if self.rng.random() < 0.7:
            self._exchange(self._topic(stored=True))
            return {None}
        text, right = self._request()
        self._user(text)
        self._agent(self._pick("agent.holding"))
        return right

    # Their parts

    def _request(self, unanswerable: float = 0.1) -> tuple[str, Right]:
        rng, pool = self.rng, self.pool
        if rng.random() < unanswerable:
            return rng.choice(self.off_topic), {None}
        if pool.source.unanswered and rng.random() < 0.12:
            return rng.choice(pool.source.unanswered), {None}
        topic = self._topic()
        return self._question(topic), {topic.id}

    def _question(self, topic: Topic) -> str:
        stored = self.pool.stored.get(topic.id)
        return self.rng.choice(stored if stored and self.rng.random() < 0.08 else self.pool.unseen[topic.id])

    def _topic(self, fits: Callable[[Topic], object] = bool, stored: bool = False) -> Topic:
        topics = [topic for topic in self.pool.topics if fits(topic) and (topic.id in self.pool.stored or not stored)]
        if not topics:
            raise NotPossible
        return self.rng.choices(topics, [self.pool.demand[topic.id] for topic in topics])[0]

    def _exchange(self, topic: Topic, is_answered: bool = True) -> None:
        self._user(self._question(topic))
        if is_answered:
            fallback = topic.text if self.rng.random() < 0.5 else self._pick("agent.cannot_help")
            self._agent(self.pool.texts.get(topic.id, fallback))

    def _earlier_exchanges(self) -> None:
        rng = self.rng
        if rng.random() < 0.5:
            self._user(*[self._pick("user.greeting")][: rng.randint(0, 1)])
            self._agent(self.pool.texts.get("greeting") or self._pick("agent.greeting"))
        for _ in range(rng.choice([0, 1, 1, 2, 3])):
            self._exchange(self._topic())
            if rng.random() < 0.15:
                self._user(self._pick("user.thanks"))
                self._agent(self._pick("agent.welcome"))

    def _agent_asks_for_detail(self, is_answered: bool) -> None:
        rng, kind = self.rng, self.rng.random()
        if kind < 0.35:
            word = max(rng.choice(self._topic().questions).split()[-3:], key=len).strip("?.!").lower()
            asked = self._pick("agent.fact") if rng.random() < 0.5 else self._pick("agent.fact_about").format(word)
            given = [self._pick(rng.choice(["user.yes", "user.no"]))]
        elif kind < 0.52 and self.phrases.real["answered"]:
            asked, *given = rng.choice(self.phrases.real["answered"])
        else:
            details = rng.choice(self.phrases.lists["details"])
            asked = rng.choice(details["asked"])
            given = [filled(phrase, rng) for phrase in rng.sample(details["given"], rng.choice([1, 1, 1, 2, 3]))]
        self._agent(f"{self._pick('agent.holding')} {asked}" if rng.random() < 0.25 else asked)
        self._user(*given if is_answered else [])

    def _yes_or_no(self, if_yes: Right) -> Right:
        if self.rng.random() < 0.55:
            self._user(self._pick("user.yes"))
            return if_yes
        declined = self.phrases.real["declined"]
        self._user(self.rng.choice(declined)[1] if declined and self.rng.random() < 0.3 else self._pick("user.no"))
        return {None, "goodbye", "no"}

    def _in_pieces(self, text: str) -> list[str]:
        kind, words = self.rng.random(), text.split()
        if kind < 0.15 and len(words) > 3:
            cut = self.rng.randrange(2, len(words) - 1)
            return [" ".join(words[:cut]), " ".join(words[cut:])]
        return _CLAUSE_END.split(text, 3) if kind < 0.6 else [text]

    def _within_pool(self, right: Right) -> Right:
        """Silence is right if the pool has none of the replies."""
        return {id for id in right if id is None or id in self.pool.stored} or {None}

    def _pick(self, kind: str) -> str:
        return self.phrases.pick(kind, self.rng)

    def _user(self, *texts: str) -> None:
        self.turns += [Turn(USER, self._as_typed(text)) for text in texts]

    def _agent(self, *texts: str) -> None:
        self.turns += [Turn(ASSISTANT, text) for text in texts]

    def _as_typed(self, text: str) -> str:
        rng = self.rng
        if rng.random() < 0.2:
            text = text.lower().rstrip("?.!") or text
        if rng.random() < 0.06 and len(text) > 4:
            place = rng.randrange(1, len(text) - 2)
            text = text[:place] + rng.choice([text[place + 1] + text[place], text[place + 1]]) + text[place + 2 :]
        return text
