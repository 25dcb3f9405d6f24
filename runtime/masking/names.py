"""A customer's name: learned from the places where a chat gives it, then found wherever the chat repeats it."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import pairwise, takewhile

from ..text.messages import USER, Turn
from ..text.tfidf import fold
from .details import Detail
from .ordinary_words import ALSO_NAMES, NEVER_NAMES

_WORD = r"[^\W\d_]{1,30}(?:-[^\W\d_]{1,30}|(?<=\b[odlODL])['’][^\W\d_]{2,30})?"
_WORDS = re.compile(rf"(?<![\w{{'’]){_WORD}(?!\w|['’](?:t|m|re|ll|ve|d)\b)")
_RUN = rf"(?P<run>{_WORD}(?:(?:(?<=\b\w)\.)? {_WORD}){{0,3}})(?![\w@]|['’](?!s\b)\w)"
_ASKS_FOR_NAME = re.compile(
    r"(?<!my )(?<!user )(?<!brand )(?<!item )(?<!product )(?<!company )\b(?:sur|full)?name\b"
    r"(?! of (?!the (?:acc|cus|per)))|"
    r"\bwho (?:am i|i am|i'm|is this|do i have)\b|\b(?:su nombre|tu nombre|votre nom|ihre?n? namen?|seu nome)\b",
    re.IGNORECASE,
)
_STATES_NAME = re.compile(
    r"(?:(?:\b(?:my|his|her|full|first|last|maiden|real|customer|account) |(?:^|(?<=[,.\n])|  )\s?(?:the )?)"
    r"(?:sur)?name(?: is|['’]s| ?[:-])|\b(?:me llamo|mi nombre es|je m'appelle|mein name ist|ich heiße|meu nome é))"
    rf"\s{{0,3}}(?:(?:sir|mr|mrs|ms|dr)\.? )?{_RUN}",
    re.IGNORECASE,
)
_NAME_COMES_FIRST = re.compile(
    rf"(?:^|[,.!] |^Hi |^Hello )(?P<run>{_WORD}(?: {_WORD})?) (?:here[,.!]|here$|is (?:my|the) (?:\w+ )?name)"
)
# These are followed by other things too, so the name must be capitalised.
_HINTS_AT_NAME = re.compile(
    r"(?:\b(?:i am|i'm|i’m|im|this is|call me|(?:last|my) name|name of|under(?: the name)?|named|soy|je suis|ich bin)|"
    r"\bmy (?:wife|husband|partner|son|daughter|mother|father|mom|mum|dad|sister|brother|friend|colleague),?|"
    rf"\b(?:regards|sincerely|cheers|best|thanks|thank you)[,.!]?\s{{0,2}}\n|(?:^|\n)[-–—]) ?{_RUN}",
    re.IGNORECASE,
)
_TITLED = re.compile(
    rf"\b(?:mr|mrs|ms|mx|miss|mister|sir|señora?|sra?|herr|frau|monsieur|madame)(?:\. ?| ){_RUN}", re.IGNORECASE
)
_DOCTOR = re.compile(rf"\b(?:dr|doctor|prof|professor)\.? ?({_WORD})", re.IGNORECASE)
_COURTESY = (
    r"hi|hello|hey|dear|welcome|welcome back|morning|afternoon|evening|thanks?(?: you)?(?: so much| very much)?|thx|"
    r"ok|okay|alright|all right|sure|great|perfect|sorry(?: (?:to hear|about) th(?:at|is))?|help you(?: today)?|"
    r"goodbye|bye|no problem|of course|a (?:good|great|nice|wonderful) \w+|"
    r"hola|gracias|bonjour|merci|hallo|danke|olá|ciao"
)
_GREETED = re.compile(rf"\b(?:{_COURTESY})(?: there| again)?[,.!]? {{1,2}}(?={_RUN})", re.IGNORECASE)
_GREETING = re.compile(r"(?:hi|hello|hey|thanks|thank you|sorry(?: .* th(?:at|is))?),? ", re.IGNORECASE)
# Not after a capitalised word inside a sentence, as in "Primrose Hill, Leeds".
_ADDRESSED = re.compile(rf"(?:^|(?:^\w{{1,20}}|[.!?] \w{{1,20}}|\b[a-z]{{1,20}}), ){_RUN}(?=[,.!?]|\s*$)")
_ENDS_IN_A_NAME = re.compile(
    r"(?:^|[.!?] )[A-Z][a-z']{0,20}(?: (?:I|[a-z']{1,20})){1,12}, ([A-Z][^\W\d_]{2,20})(?=[.!?]|$)"
)
_SIGNED = re.compile(rf"\b(?i:thanks|thank you|regards|cheers), (?P<run>{_WORD} {_WORD})\.?\s*$")
_CLAUSE_ENDS = re.compile(r" ?[,.!?:;\n-]|\s*$| (?:for|i|how|let|and|we|can|what|please)\b", re.IGNORECASE)
_BEFORE_AN_ANSWER = re.compile(
    r"(?:(?:sure|yes|yeah|yep|ok|okay|of course|oh|(?:it|that)['’]?s|it is|this is|i['’]?m|i am|under|name)\b"
    r"[ :-]{0,3}){0,6}",
    re.IGNORECASE,
)
_CLAUSES = re.compile(r"[,;!?\n/()&]|(?<=\w\w)\.|\band\b| - |  ")
_CJK_NAME = re.compile(r"(?:我叫|我的名字是|姓名[是:：]|名字叫)\s?([一-鿿]{2,3})(?![一-鿿])")
_PARTICLES = frozenset({"de", "del", "da", "di", "van", "von", "der", "la", "le", "bin", "al"})
_LEADING_PARTICLES = re.compile(r"\b(?:de la|van der?|van|von) $")
_FEW_NAMES = 8  # up to this many are also looked for with a typo in them, or inside usernames
_MOSTLY = 10
_WIDEST_GAP = 11  # characters between a first name and a surname
_BRIEF = 15  # characters of a message such as "one moment", after which a question is still fresh


def learn_names(chats: Sequence[Sequence[Turn]], in_order: bool) -> list[set[str]]:
    """For each chat, the folded words of its customer's name. Without `in_order`, turns may come in any order.

    Many chats correct each other: a word that is mostly a name is one everywhere, and one that seldom is, is none.
    """
    learned = [_names_in(turns, in_order) for turns in chats]
    as_name = Counter(name for names in learned for name in names)
    present = [{fold(word) for word in _words_of(turns)} & as_name.keys() for turns in chats]
    as_word = Counter(word for names, words in zip(learned, present, strict=True) for word in words - names)
    usual = {name for name, chats in as_name.items() if chats > max(1, as_word[name])} - ALSO_NAMES
    mistaken = {name for name, chats in as_name.items() if as_word[name] > _MOSTLY * chats} - ALSO_NAMES
    staff = [{fold(name) for turn in turns for name in _DOCTOR.findall(turn.text)} for turns in chats]
    return [
        (names - mistaken) | ((words & usual) - doctors)
        for names, words, doctors in zip(learned, present, staff, strict=True)
    ]


def _names_in(turns: Sequence[Turn], in_order: bool) -> set[str]:
    names: set[str] = set()
    typed = _words_of([turn for turn in turns if turn.speaker == USER])
    awaited = not in_order and any(_ASKS_FOR_NAME.search(turn.text) for turn in turns)
    just_asked = False
    for speaker, text in turns:
        if speaker != USER:
            just_asked = bool(_ASKS_FOR_NAME.search(text))
            awaited |= just_asked
            names.update(_addressed_as(text, typed))
            continue
        given = [*_introduced_as(text), *_CJK_NAME.findall(text)]
        if awaited and not given:
            given = _answer(text, just_asked)
        awaited, just_asked = awaited and not (given and in_order), just_asked and not given and len(text) < _BRIEF
        names.update(given)
    names = {fold(name) for name in names if len(name) > 1} - _PARTICLES
    return names.union(*(_other_names(turn.text, names) for turn in turns if turn.speaker == USER)) if names else names


def find_names(text: str, names: set[str]) -> list[Detail]:
    """Where a text holds these names. A first name and a surname together are one."""
    found: list[Detail] = []
    for word in _WORDS.finditer(text) if names else ():
        start, end = word.span()
        is_near = found and found[-1].kind == "name" and start - found[-1].end <= _WIDEST_GAP
        follows = is_near and _is_between_names(text[found[-1].end : start])
        if _is_name(word[0], names) and (follows or fold(word[0]) not in ALSO_NAMES or _stands_as_name(word, names)):
            if follows:
                start = found.pop().start
            elif particles := _LEADING_PARTICLES.search(text, max(0, start - _WIDEST_GAP), start):
                start = particles.start()
            found.append(Detail(start, end, "name", ""))
        elif len(names) <= _FEW_NAMES and _is_username(fold(word[0]), names):
            found.append(Detail(start, end, "username", ""))
    for name in [name for name in names if not name.isascii() and name[0] >= "一"][:_FEW_NAMES]:
        found += [Detail(*place.span(), "name", "") for place in re.finditer(re.escape(name), text)]
    return found


def _words_of(turns: Sequence[Turn]) -> set[str]:
    return {word for turn in turns for word in _WORDS.findall(turn.text)}


def is_ordinary(word: str) -> bool:
    return all(part in NEVER_NAMES for part in word.casefold().split("-"))


def _name_at(run: str, capitalised: bool) -> list[str]:
    """The words at the start of a run that can be a name."""

    def fits(word: str) -> bool:
        if word in _PARTICLES or (word[0].isupper() and word.casefold() in ALSO_NAMES):
            return True
        return not is_ordinary(word) and (word[0].isupper() or not capitalised)

    words = run.replace(".", "").split()
    capitalised = capitalised or (words[0][0].isupper() and words[-1][0].islower() and len(words) > 2)
    return list(takewhile(fits, words))


def _introduced_as(text: str) -> Iterator[str]:
    for found in _STATES_NAME.finditer(text):
        yield from _name_at(found["run"], capitalised=False)[:3]
    for found in (*_HINTS_AT_NAME.finditer(text), *_NAME_COMES_FIRST.finditer(text)):
        yield from (word for word in _name_at(found["run"], capitalised=True) if not word.isupper())
    if (signed := _SIGNED.search(text)) and len(name := _name_at(signed["run"], capitalised=True)) > 1:
        yield from name


def _answer(text: str, just_asked: bool) -> list[str]:
    """The name in the answer to a question about it: a clause that is nothing else, perhaps before an id.

    A late answer must be more plainly a name: two words, both capitalised or else the whole message.
    """
    candidates = []
    for clause in _CLAUSES.split(text[:1000]):
        clause = clause.strip()
        rest = clause[_BEFORE_AN_ANSWER.match(clause).end() :]  # type: ignore[union-attr]
        if found := re.match(_RUN, rest):
            name = _name_at(found["run"], capitalised=False)
            is_whole = len(name) == len(found["run"].split())
            is_capitalised = len(name) > 1 and all(word.istitle() for word in name[:2])
            is_a_label = rest.startswith((":", " {"), found.end())  # as in "ref: 17", or "ref {code}" once masked
            is_all = len(name) == len(text.split()) == 2 and text.islower()
            if name and not is_a_label and (is_capitalised or (is_whole and (just_asked or is_all))):
                candidates.append(name)
    return next((name for name in candidates if len(name) > 1), candidates[0] if candidates else [])


def _addressed_as(text: str, typed: set[str]) -> Iterator[str]:
    """What an agent calls the customer, who may never have typed it."""
    for found in _TITLED.finditer(text):
        is_ambiguous = found[0].lower().startswith(("miss ", "sir"))
        name = _name_at(found["run"], capitalised=is_ambiguous or not found["run"].islower())
        yield from [word for word in name if word not in _PARTICLES][: 2 if found["run"].istitle() else 1]
    for found in _GREETED.finditer(text):
        name = _name_at(found["run"], capitalised=False)[:2]
        if name and _CLAUSE_ENDS.match(text, found.end() + len(" ".join(name))):
            # In "Thanks. Basically, it works", the capital says nothing.
            opens_a_sentence = found[0].rstrip()[-1] in ".!" and text.startswith(",", found.end() + len(name[0]))
            is_capitalised = all((word.istitle() and not opens_a_sentence) or word.title() in typed for word in name)
            if is_capitalised or (name[0] in typed and _GREETING.fullmatch(found[0])):
                yield from name
    for found in _ADDRESSED.finditer(text):
        name = _name_at(found["run"], capitalised=True)
        is_alone = found.start("run") == 0 and not text.startswith(",", found.end())
        if len(name) == len(found["run"].split()) == 1 and not is_alone and _opens_a_name(name[0], typed):
            yield from name
    for word in _ENDS_IN_A_NAME.findall(text):
        if word.istitle() and word.lower() not in typed:
            yield from _name_at(word, capitalised=True)


def _opens_a_name(word: str, typed: set[str]) -> bool:
    return word in typed and word.istitle() and word.lower() not in typed


def _other_names(text: str, names: set[str]) -> set[str]:
    """Capitalised words that stand right beside a capitalised name, and the surname in "i'm ana lopez"."""
    found = set()
    for hint in _HINTS_AT_NAME.finditer(text):
        name = [fold(word) for word in _name_at(hint["run"], capitalised=False)]
        if len(name) == 2 and name[0] in names and hint["run"].islower():
            found.add(name[1])
    for first, second in pairwise(_WORDS.finditer(text)):
        pair = {fold(first[0]), fold(second[0])}
        is_full_name = text[first.end() : second.start()] == " " and first[0].istitle() and second[0].istitle()
        if is_full_name and pair & names and not any(len(word) < 2 or is_ordinary(word) for word in pair):
            found |= pair
    return found


def _is_name(word: str, names: set[str]) -> bool:
    plain = fold(word)
    if plain in names:
        return True
    if len(plain) < 5 or len(names) > _FEW_NAMES or not word[0].isupper() or is_ordinary(word):
        return False
    return any(name[0] == plain[0] and SequenceMatcher(None, name, plain).ratio() >= 0.8 for name in names)


def _is_username(word: str, names: set[str]) -> bool:
    """Whether a word is the start of one name and the whole of another, such as "jsmith"."""
    starts = (word.removesuffix(name) for name in names - ALSO_NAMES if word.endswith(name) and word != name)
    return any(name.startswith(start) for start in starts for name in names) and not is_ordinary(word)


def _is_between_names(gap: str) -> bool:
    """Whether a gap holds only spaces, initials and words such as "van"."""
    others = [part.rstrip(".") for part in gap.split() if part not in _PARTICLES]
    are_initials = all(len(part) == 1 and part.isupper() and part != "I" for part in others)
    return gap.startswith(" ") and are_initials


def _stands_as_name(word: re.Match[str], names: set[str]) -> bool:
    """Whether "Will" or "May" is the name here."""
    text, start, end = word.string, *word.span()
    following = _WORDS.match(text, end + 1)
    if following and text[end] == " " and (fold(following[0]) in names or following[0] in _PARTICLES):
        return True
    before = text[max(0, start - 30) : start]
    if re.search(rf"\b(?:{_COURTESY}|name is|mr|mrs|ms)[,.]? $", before, re.IGNORECASE) and _CLAUSE_ENDS.match(
        text, end
    ):
        return not re.match(r" (?:i|we)\b", text[end : end + 4], re.IGNORECASE)
    opens_a_sentence = not before.strip() or before.rstrip()[-1] in ".!?"
    return word[0].istitle() and not (opens_a_sentence and following and text[end] == " ")
