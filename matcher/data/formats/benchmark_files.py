"""The research benchmarks' files: tab-separated lines (Ubuntu v1, Douban, E-commerce) and Ubuntu v2's two CSVs."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, groupby, islice, tee
from operator import ne
from unicodedata import normalize

from matcher.data.files.streams import Line, OpenFile
from matcher.data.records import Group, is_label, read_label
from matcher.data.tables.table import Table, find_header
from matcher.runtime.errors import InputError
from matcher.runtime.text.messages import ASSISTANT, USER, Turn, alternate, read_texts

_Pair = tuple[tuple[Turn, ...], str, int, str]  # the context, a reply, its label and its place
_TEST_GROUP = 10
_PLAIN_MARKS = str.maketrans("‘’“”–—", "''\"\"--")
_RESAVED = re.compile(r'"[01]"[,;|\t]|[01][,;|].*[,;|]')


def is_tabbed(line: str) -> bool:
    return line.count("\t") >= 2 and is_label(line.partition("\t")[0])


def fits(file: OpenFile) -> bool:
    """Whether the file has tabbed lines. Raises `InputError` if a spreadsheet has saved those as CSV."""
    first, *others = lines = [line.text for line in file.head if line.text.strip()]
    if all(map(_RESAVED.match, lines)) and Group in file.wanted:
        raise InputError(
            f"{file.tally.name} seems to be a benchmark file saved as CSV; "
            "it needs tabs between its cells, and no quoting"
        )
    if is_tabbed(first):
        return True
    # A bad first label is reported as one, unless that line is a table's header.
    cells = first.strip().split("\t")
    return len(cells) > 2 and any(map(is_tabbed, others)) and not find_header(file, [cells]).known_names


def read(file: OpenFile) -> Iterator[Group]:
    """label, turns…, reply. There is no quoting, and a turn may be empty."""

    def pairs() -> Iterator[_Pair]:
        context: list[str] = []
        for number, (label, *texts) in _unpadded(file.lines()):
            with file.tally.row(f"line {number:,}"):
                file.check_text(*texts)
                if len(texts) < 2:
                    raise InputError("expected a label, at least one turn and a reply, with tabs between them")
                reply = read_texts(texts, "column")[-1].strip()
                if texts[:-1] != context:  # most lines repeat the one before
                    context = texts[:-1]
                    turns = alternate(list(map(str.strip, context)))
                yield turns, reply, read_label(label), file.tally.place

    file.tally.form = "a benchmark file"
    return _grouped(pairs())


def _unpadded(lines: Iterable[Line]) -> Iterator[tuple[int, list[str]]]:
    """Tabs at the end of a line are padding, unless a neighbour with the same context shows an empty reply."""
    rows, before, after = tee(((number, text.rstrip("\n").split("\t")) for number, text in lines if text.strip()), 3)
    edge = [(0, [""])]
    for (number, cells), *others in zip(rows, chain(edge, before), chain(islice(after, 1, None), edge), strict=False):
        if not cells[-1].strip() and not any(other[-1].strip() and other[1:-1] == cells[1:-1] for _, other in others):
            cells = "\t".join(cells).rstrip().split("\t")
        yield number, cells


def is_ubuntu_v2(table: Table) -> bool:
    names = set(table.names)
    return {"context", "utterance", "label"} <= names or {"context", "groundtruthutterance"} <= names


def read_ubuntu_v2(table: Table) -> Iterator[Group]:
    """The groups of a training file, which has a row for each pair, or of a test file, which has one for each group."""
    if "groundtruthutterance" not in table.names:
        yield from _grouped(_training_pairs(table))
        return
    context, right = table.names.index("context"), table.names.index("groundtruthutterance")
    distractors = sorted((len(name), name, column) for column, name in enumerate(table.names) if "distractor" in name)
    columns = [right, *(column for *_, column in distractors)]
    for row in table.rows():
        with table.file.tally.checking(row.place):
            turns = _marked_turns(row.cells[context])
            if not row.cells[right]:
                raise InputError("the ground truth utterance is missing")
            candidates = tuple(_unmarked(row.cells[column]) for column in columns if row.cells[column])
            yield Group(turns, candidates, (1,) + (0,) * (len(candidates) - 1), place=row.place)


def _training_pairs(table: Table) -> Iterator[_Pair]:
    context, reply, label = map(table.names.index, ("context", "utterance", "label"))
    for place, cells, *_ in table.rows():
        with table.file.tally.checking(place):
            yield _marked_turns(cells[context]), _unmarked(cells[reply]), read_label(cells[label]), place


def _marked_turns(context: str) -> tuple[Turn, ...]:
    """`__eou__` ends a message, and `__eot__` changes the speaker."""
    blocks = [block for block in context.split("__eot__") if block.strip()]
    turns = tuple(
        Turn(USER if (len(blocks) - index) % 2 else ASSISTANT, message.strip())
        for index, block in enumerate(blocks)
        for message in block.split("__eou__")
        if message.strip()
    )
    if not turns:
        raise InputError("the context is empty")
    return turns


def _unmarked(reply: str) -> str:
    return " ".join(reply.replace("__eou__", " ").replace("__eot__", " ").split())


def _grouped(pairs: Iterable[_Pair]) -> Iterator[Group]:
    """Lines in a row with one context are one group, unless they are plainly several of the file's usual size."""
    runs = (list(run) for _, run in groupby(_normalize_contexts(pairs), key=lambda pair: pair[0]))
    head = list(islice(runs, 1000))
    if not head:
        return
    ((usual, times),) = Counter(map(len, head)).most_common(1)
    for run in chain(head, runs):
        size = _group_size([label for _, _, label, _ in run], usual, uniform=times >= 0.9 * len(head))
        for start in range(0, len(run), size):
            turns, candidates, labels, places = zip(*run[start : start + size], strict=True)
            yield Group(turns[0], candidates, labels, place=places[0])


def _normalize_contexts(pairs: Iterable[_Pair]) -> Iterator[_Pair]:
    """A context that differs from the one before only in its spaces, quotes, dashes or Unicode form is that context."""

    def plain(turn: Turn) -> tuple[int, list[str]]:
        return turn.speaker, normalize("NFKC", turn.text).translate(_PLAIN_MARKS).split()

    before: tuple[Turn, ...] = ()
    for turns, reply, label, place in pairs:
        if turns != before and (len(turns) != len(before) or any(map(ne, map(plain, turns), map(plain, before)))):
            before = turns
        yield before, reply, label, place


def _group_size(labels: list[int], usual: int, uniform: bool) -> int:
    for size in (usual, _TEST_GROUP):
        if 1 < size < len(labels) and len(labels) % size == 0:
            rights = [sum(labels[start : start + size]) for start in range(0, len(labels), size)]
            if all(rights) or (uniform and size == usual == _TEST_GROUP):
                return size
    return len(labels)
