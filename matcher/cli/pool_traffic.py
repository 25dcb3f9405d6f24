"""The commands of `matcher pool` that read what a server has recorded."""

import json
import sys
from itertools import islice
from pathlib import Path
from typing import Annotated

from typer import Option

from matcher.cli.opening import open_pool
from matcher.cli.options import AsJson, DeviceName, Model, PoolArgument, Where
from matcher.cli.output import one_line, plain, print_json, print_table
from matcher.data.files.tally import counted
from matcher.runtime.errors import InputError
from matcher.runtime.outputs import Kind, check_output, open_output
from matcher.runtime.pool.pool import backend_of
from matcher.runtime.pool.scope import parse_where
from matcher.runtime.pool.traffic.gaps import find_gaps
from matcher.runtime.pool.traffic.replay import Replay
from matcher.runtime.pool.traffic.sampling import lines_to_label

Replayed = Annotated[
    int, Option("--replay", min=0, metavar="N", help="In a dry run, ask so many recorded conversations again")
]
_HOW_TO_RECORD = "`matcher serve --record` records conversations"


def gaps(
    location: PoolArgument,
    limit: Annotated[int, Option(help="Show at most this many")] = 15,
    where: Where = None,
    model: Model = None,
    device: DeviceName = "auto",
    as_json: AsJson = False,
) -> None:
    """Group the recorded requests that got no answer by meaning, the largest group first."""
    with open_pool(location, model, device) as pool:
        found = find_gaps(backend_of(pool), parse_where(where), limit)
    if as_json:
        print_json(found)
        return
    if not found.recorded:
        print(f"Nothing is recorded; {_HOW_TO_RECORD}.")
        return
    print(f"{found.unanswered:,} of {counted(found.recorded, 'recorded request')} got no answer.")
    for number, gap in enumerate(found.results, 1):
        print(f"\n{number}. Asked {counted(gap.count, 'time')}")
        for example in gap.examples:
            print(plain(f"   {one_line(example.text)}"))
        if gap.nearest:
            print(
                plain(f"   Nearest, at {gap.nearest.probability:.2f}: [{gap.nearest.id}] {one_line(gap.nearest.text)}")
            )


def sample(
    location: PoolArgument,
    count: Annotated[int, Option(min=1, help="How many to draw")] = 200,
    out: Annotated[Path | None, Option(metavar="FILE", help="A new file  [default: standard output]")] = None,
    all_requests: Annotated[
        bool, Option("--all", help="Unanswered ones too, so that the labels outlast edits")
    ] = False,
    where: Where = None,
    seed: int | None = None,
    model: Model = None,
    device: DeviceName = "auto",
) -> None:
    """Draw recorded requests that the pool answers, as JSON Lines. Label each `reply`, for `calibrate --max-wrong`."""
    if out:
        check_output(out, [location], Kind("a new file, and may hold labels", lambda path: False))
    with open_pool(location, model, device) as pool:
        drawn = list(islice(lines_to_label(backend_of(pool), parse_where(where), not all_requests, seed), count))
    if not drawn:
        raise InputError(f"no request{'' if all_requests else ' that the pool answers'} is recorded; {_HOW_TO_RECORD}")
    lines = "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in drawn)
    if out is None:
        sys.stdout.write(lines)
        return
    with open_output(out, private=True) as file:  # it holds customers' text
        file.write(lines.encode())
    print(f'Drew {len(drawn):,}. In each line, replace the "?" with the right reply\'s id, or with null if none fits.')


def print_replay(replay: Replay) -> None:
    if not replay.conversations:
        return
    changed = sum(change.times for change in replay.changes)
    print(f"Of the last {counted(replay.conversations, 'recorded request')}, {changed:,} would get another answer.")
    rows = []
    for change in replay.changes:
        before, after = (
            f"{change.tenant}/{id}" if id and change.tenant else id for id in (change.before, change.after)
        )
        after = "(its new text)" if before == after else after
        rows.append((change.times, before or "(none)", after or "(none)", one_line(change.message)))
    if rows:
        print_table(("times", "now", "then", "message"), rows)
