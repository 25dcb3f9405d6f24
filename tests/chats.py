"""A made-up help desk, small enough to learn in seconds."""

import json
import random

TOPICS = {
    "refund": (
        ["I want my money back", "can I get a refund", "please refund my purchase"],
        "Your refund is on its way.",
    ),
    "hours": (["when do you open", "what are your opening hours", "are you open on sunday"], "We open at nine."),
    "password": (["I forgot my password", "I cannot log in", "reset my password"], "I have sent you a reset link."),
    "delivery": (["where is my parcel", "my delivery is late", "track my shipment"], "The courier comes tomorrow."),
    "invoice": (["I need an invoice", "send me a receipt", "where is my bill"], "The invoice is in your inbox."),
    "cancel": (["cancel my plan", "stop my subscription", "I want to leave"], "Your plan ends this month."),
    "chinese": (["我要退款", "请给我退款", "退款在哪里"], "退款已经发出。"),
}


def make_chats(count, seed=0):
    rng = random.Random(seed)
    chats = []
    for number in range(count):
        questions, answer = rng.choice(list(TOPICS.values()))
        code = f"{rng.choice('qxzkv')}{rng.choice('qxzkv')}{rng.randrange(1000, 9999)}"
        texts = [rng.choice(questions), answer, f"also check order {code}", f"Order {code} is confirmed."]
        if number % 2:
            texts += [rng.choice(["thanks, bye", "thank you"]), "You are welcome, goodbye!"]
        messages = [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts)]
        chats.append({"id": f"chat-{seed}-{number}", "messages": messages})
    return chats


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")
    return path


def sentences(count, seed=0, longest=30):
    rng = random.Random(seed)
    words = " ".join(text for questions, answer in TOPICS.values() for text in (*questions, answer)).split()
    return [" ".join(rng.choices(words, k=rng.randint(1, longest))) for _ in range(count)]


TINY = {"max_turns": 4, "max_tokens": 20, "embedding_size": 24, "hidden_size": 16, "match_size": 8}
QUICK = {"batch_size": 32, "learning_rate": 0.01, "device": "cpu", "progress": False}
