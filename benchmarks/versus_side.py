"""One side of `versus.py`. It runs under any version of the package, so it uses only what all of them have.

Each line of input is a list of calls. The answer is the seconds that the last one took, by the wall and by the CPU.
"""

import json
import sys
import time
from functools import partial
from itertools import count

from matcher import Matcher, Pool


class Pools:
    """The newest pool is the one that is asked."""

    def __init__(self, matcher: Matcher) -> None:
        self._matcher, self._numbers = matcher, count()

    def fill(self, method: str, contents: list[object], **options: int) -> None:
        self._newest = Pool.open(f"{next(self._numbers)}.db", self._matcher)
        getattr(self._newest, method)(contents, **options)

    def reply(self, messages: list[object]) -> None:
        self._newest.reply(messages)


def main() -> None:
    with Matcher.load(**json.loads(sys.argv[1])) as matcher:
        pools = Pools(matcher)
        functions = {
            "clear": matcher._engine.cache.clear,  # noqa: SLF001
            "rank": matcher.rank,
            "new_pool": partial(pools.fill, "add_chats"),
            "new_faq": partial(pools.fill, "add"),
            "reply": pools.reply,
        }
        for line in sys.stdin:
            for name, arguments, options in json.loads(line):
                cpu, wall = time.process_time(), time.perf_counter()
                functions[name](*arguments, **options)
                seconds = {"wall": time.perf_counter() - wall, "cpu": time.process_time() - cpu}
            print(json.dumps(seconds), flush=True)


if __name__ == "__main__":
    main()
