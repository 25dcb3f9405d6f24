"""Made-up details in place of the written ones, so that the tagger learns where a detail stands and not what it is."""

import random
import re
import string
from collections import defaultdict
from collections.abc import Sequence

from faker import Faker

from matcher.runtime.text.tfidf import UNSPACED, fold
from matcher.training.tagger.lexicon import Lexicon
from matcher.training.tagger.marked import ANY_DETAIL, TEAM, MarkedChat, Message, Part

_LOCALES = (
    *("en_US", "en_US", "en_US", "en_GB", "en_GB", "en_IN", "en_IN", "en_IE", "en_NZ", "en_PK", "en_KE", "en_NG"),
    *("en_TH", "de_DE", "es_ES", "es_MX", "fr_FR", "it_IT", "pt_BR", "nl_NL", "pl_PL", "sv_SE", "fi_FI", "cs_CZ"),
    *("tr_TR", "id_ID", "ro_RO", "hu_HU", "zu_ZA", "sw"),
)
_ADDRESS_LOCALES = ("en_US", "en_US", "en_GB", "en_GB", "en_CA", "en_AU", "en_IN", "de_DE", "fr_FR", "es_ES", "nl_NL")
_IDS = ("order", "account", "code", "promo", "password")  # any of these may have the shape of another
_RUN = re.compile(rf"[{UNSPACED}]|[^\W\d_{UNSPACED}]+|\d")
_IS_UNSPACED = re.compile(f"[{UNSPACED}]")


class Supply:
    """Values to draw from: Faker's, those of the written chats, and ordinary words."""

    def __init__(self, chats: Sequence[MarkedChat], lexicon: Lexicon, size: int, seed: int) -> None:
        """`size` is how many values of a kind each locale gives."""
        fakers = {locale: Faker(locale) for locale in (*_LOCALES, *_ADDRESS_LOCALES, "zh_CN")}
        for faker in fakers.values():
            faker.seed_instance(seed)
        self.first_names = [fakers[locale].first_name() for locale in _LOCALES for _ in range(size)]
        self.last_names = [fakers[locale].last_name() for locale in _LOCALES for _ in range(size)]
        self.surname_characters = [fakers["zh_CN"].last_name()[0] for _ in range(size)]
        self.name_characters = [fakers["zh_CN"].first_name()[0] for _ in range(size)]
        self.known, self.common, self.commonest = (frozenset(lexicon.words[:count]) for count in (None, 20_000, 500))
        self.ordinary = [word for word in lexicon.words[300:12_000] if word.isascii() and len(word) > 3]
        lower_case = lexicon.in_lower_case()
        self.names = {fold(name) for name in self.first_names + self.last_names} - set(lexicon.words[:30])
        self.only_first_names = [name for name in self.first_names if fold(name) not in lower_case]
        self.no_names = lexicon.unlike(self.names)
        self.values: dict[str, list[str]] = defaultdict(list)
        for part in (part for chat in chats for message in chat for part in message.parts):
            if part.kind == TEAM and not any(map(str.isalpha, part.text)):  # or its form would give its owner away
                self.values["phone"].append(part.text)
            elif part.is_detail and part.text.isascii():
                self.values[part.kind].append(part.text)
        for faker in (fakers[locale] for locale in _ADDRESS_LOCALES for _ in range(size // 4)):
            self.values["address"] += [faker.address().replace("\n", ", "), faker.street_address().replace("\n", " ")]
            self.values["phone"].append(faker.phone_number())
            self.values["email"].append(faker.free_email())
            self.values["username"].append(faker.user_name())
            self.values["card"].append(faker.credit_card_number())


class Swapper:
    """For one chat, in which the same word always gets the same stand-in."""

    def __init__(self, supply: Supply, rng: random.Random) -> None:
        self._supply, self._rng = supply, rng
        self._words: dict[str, str] = {}
        self._values: dict[str, str] = {}
        self._said: list[str] = []  # the chat's ordinary words that can be names too, as in "Will, I will"
        digits, letters = string.digits[1:], string.ascii_lowercase
        shuffled = "".join(rng.sample(letters, len(letters)))
        self._digits = str.maketrans(digits, "".join(rng.sample(digits, len(digits))))
        self._letters = str.maketrans(letters + letters.upper(), shuffled + shuffled.upper())

    def chat(self, chat: MarkedChat) -> MarkedChat:
        said = [word for message in chat for part in message.parts if not part.kind for word in part.text.split()]
        self._said = [word for word in said if len(word) > 2 and word.lower() in self._supply.names]
        for part in (part for message in chat for part in message.parts if part.kind in ("name", "agent")):
            self._name(part.text)  # first, since usernames and addresses are made of names
        return [Message(speaker, [Part(self._text(part), part.kind) for part in parts]) for speaker, parts in chat]

    def _text(self, part: Part) -> str:
        text, kind = part
        if kind in ("name", "agent"):
            return self._name(text)
        if not part.is_detail and kind != TEAM:  # a brand stays, or any name could pass for one
            return text
        key = "".join(filter(str.isalnum, text)).lower()
        if key not in self._values:
            self._values[key] = self._other_value(part) if self._rng.random() < 0.5 else ""
        if self._values[key]:
            return self._values[key]
        if kind == "date":
            return text
        if kind in (TEAM, "address", "link"):
            return text.translate(self._digits)
        return _RUN.sub(lambda run: self._piece_of_id(run[0]), text)

    def _other_value(self, part: Part) -> str:
        """One of another shape, or nothing to keep this one's."""
        rng, supply = self._rng, self._supply
        if part.kind in ("promo", "username", "password") and rng.random() < 0.25:
            value = "".join(rng.choices(supply.ordinary, k=2)) + rng.choice(["", "", str(rng.randrange(100))])
            return value.upper() if part.text.isupper() else value
        if part.kind == "password" and part.text.isalpha():
            return _in_case_of(part.text, rng.choice(rng.choice([supply.ordinary, supply.first_names])))
        if part.kind in _IDS and len(part.text) > 4 and rng.random() < 0.6:
            value = _random_id(rng)
            return value.lower() if part.text.islower() or rng.random() < 0.15 else value
        if part.kind == TEAM and not any(map(str.isalpha, part.text)):
            return rng.choice(supply.values["phone"])
        if part.kind in (TEAM, ANY_DETAIL) or not part.text.isascii() or not supply.values[part.kind]:
            return ""
        # One of about its length, so that a postcode does not become a whole address.
        value = min(rng.choices(supply.values[part.kind], k=4), key=lambda other: abs(len(other) - len(part.text)))
        return value if part.kind == "date" else value.translate(self._digits)

    def _piece_of_id(self, run: str) -> str:
        if run.lower() in self._words:
            return _in_case_of(run, self._words[run.lower()])
        is_word = len(run) > 2 and run.lower() in self._supply.common
        return run if is_word else run.translate(self._letters).translate(self._digits)

    def _name(self, text: str) -> str:
        return _RUN.sub(lambda run: _in_case_of(run[0], self._name_word(run[0].lower(), run.start() == 0)), text)

    def _name_word(self, word: str, is_first: bool) -> str:
        rng, supply = self._rng, self._supply
        if word not in self._words:
            if _IS_UNSPACED.match(word):
                self._words[word] = rng.choice(supply.surname_characters if is_first else supply.name_characters)
            elif len(word) < 3 or rng.random() < 0.25:  # initials and particles stay
                self._words[word] = word
            else:
                names = supply.first_names if is_first and rng.random() < 0.85 else supply.last_names
                names = supply.ordinary if rng.random() < 0.015 else names
                self._words[word] = rng.choice(self._said if self._said and rng.random() < 0.06 else names)
        return self._words[word]


def _random_id(rng: random.Random) -> str:
    digits, letters = string.digits, string.ascii_uppercase
    if rng.random() < 0.2:
        return "".join(rng.choices(letters, k=rng.randint(1, 4)) + rng.choices(digits, k=rng.randint(3, 7)))
    alphabet = rng.choice([digits, letters, letters + digits, letters + 3 * digits])
    return "".join(rng.choices(alphabet, k=rng.choice([5, 6, 6, 6, 7, 8, 9, 10, 11, 12])))


def _in_case_of(model: str, word: str) -> str:
    if model.islower():
        return word.lower()
    return word.upper() if model.isupper() else word[0].upper() + word[1:]
