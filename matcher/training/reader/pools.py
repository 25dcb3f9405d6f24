"""Random pools, as uneven and as incomplete as teams' are."""

import random
from collections import defaultdict
from dataclasses import dataclass, field

from matcher.training.reader.sources import Phrases, Real, Source, Topic

SMALL_TALK = {"greeting": "greeting", "thanks": "welcome", "goodbye": "goodbye", "human": "human"}  # and its replies


@dataclass
class DrawnPool:
    source: Source
    texts: dict[str, str] = field(default_factory=dict)  # of the replies that the pool has, by id
    stored: dict[str, list[str]] = field(default_factory=dict)  # their questions
    topics: list[Topic] = field(default_factory=list)  # that users ask for, whether the pool has them or not
    unseen: dict[str, list[str]] = field(default_factory=dict)  # their questions that the pool lacks
    demand: dict[str, float] = field(default_factory=dict)  # how often each topic is asked for
    conversations: list[Real] = field(default_factory=list)


def draw_pool(source: Source, phrases: Phrases, other_texts: list[str], rng: random.Random) -> DrawnPool:
    pool = DrawnPool(source, topics=_draw_topics(source, rng))
    lacking = rng.choice([0.1, 0.15, 0.2, 0.3, 0.4])
    counts = _question_counts(source, len(pool.topics), rng)
    has_own_texts = rng.random() < (0.85 if source.is_written or not source.has_rewordings else 0.55)
    prefers_short = rng.random() < 0.25
    follows_demand = rng.choice([0.3, 0.7, 1, 1])  # teams write more questions for what is asked more
    for topic, count in zip(pool.topics, counts, strict=True):
        questions = rng.sample(topic.questions, len(topic.questions))
        if source.is_written and rng.random() < 0.8:
            questions.sort(key=lambda question: question != topic.questions[0])
        elif prefers_short:
            questions[: 3 * count] = sorted(questions[: 3 * count], key=len)
        count = min(count, max(1, len(questions) - 2))
        pool.demand[topic.id] = count**follows_demand
        pool.unseen[topic.id] = questions[count:] + (topic.from_text if has_own_texts else [])
        if rng.random() > lacking or not pool.stored:
            pool.stored[topic.id] = questions[:count]
            pool.texts[topic.id] = topic.text if has_own_texts else rng.choice(other_texts)
    if source.is_written and has_own_texts and rng.random() < 0.1:  # some replies have only their text
        for id in rng.sample(sorted(pool.stored), len(pool.stored) // 4):
            pool.stored[id] = []
    if rng.random() < 0.45:
        _add_small_talk(pool, phrases, rng)
    ids = {None, *(topic.id for topic in pool.topics)}
    pool.conversations = [real for real in source.conversations if real.reply in ids]
    return pool


def _draw_topics(source: Source, rng: random.Random) -> list[Topic]:
    if not source.has_rewordings:  # its replies are the steps of conversations, whose number begins their ids
        by_conversation = defaultdict(list)
        for topic in source.topics:
            by_conversation[topic.id.split("-")[0]].append(topic)
        chosen = rng.sample(sorted(by_conversation), min(len(by_conversation), rng.choice([4, 10, 25, 40])))
        return [topic for name in chosen for topic in by_conversation[name]]
    size = rng.choice([2, 4, 6, 10, 20, 30, 30, 40, 60, 100, 150])
    return rng.sample(source.topics, min(size, len(source.topics)))


def _question_counts(source: Source, replies: int, rng: random.Random) -> list[int]:
    kind = rng.random()
    if kind < (0.55 if source.is_written else 0.1 if source.conversations else 0.25):
        return [1] * replies
    if kind < 0.7:
        return [rng.choice([2, 3, 5, 8, 10, 10, 15])] * replies
    return [min(50, 1 + int(rng.lognormvariate(1.1, 1.2))) for _ in range(replies)]


def _add_small_talk(pool: DrawnPool, phrases: Phrases, rng: random.Random) -> None:
    kinds = SMALL_TALK | ({"yes": "holding", "no": "holding"} if rng.random() < 0.25 else {})
    for kind, reply in kinds.items():
        if rng.random() < 0.85:
            pool.stored[kind] = rng.sample(phrases.lists["user"][kind], rng.randint(2, 8))
            pool.texts[kind] = phrases.pick(f"agent.{reply}", rng)


def add_yes_and_no(pool: DrawnPool, phrases: Phrases, rng: random.Random) -> None:
    """Replies to a bare yes and no, which must not win when those only answer the agent's question."""
    for kind in ("yes", "no"):
        pool.stored[kind] = [phrases.pick_one_or_two(f"user.{kind}", rng) for _ in range(rng.randint(1, 3))]
        pool.texts[kind] = phrases.pick("agent.holding", rng)
