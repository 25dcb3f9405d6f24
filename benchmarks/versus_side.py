"""One side of `versus.py`. It runs under any version of the package, so it uses only what all of them have.

Each line of input is a list of calls. The answer is the seconds that the last one took, by the wall and by the CPU.
"""

import json
import sys
import tempfile
import time
from functools import partial

from matcher import Matcher, Pool


def mine(matcher: Matcher, chats: list[object], **options: int) -> None:
    with tempfile.TemporaryDirectory() as folder, Pool.open(f"{folder}/mined.db", matcher) as pool:
        pool.add_chats(chats, **options)


def main() -> None:
    with (
        Matcher.load(**json.loads(sys.argv[1])) as matcher,
        Pool.open("pool.db", matcher) as pool,
        Pool.open("faq.db", matcher) as faq,
    ):
        functions = {
            "clear": matcher._engine.cache.clear,  # noqa: SLF001
            "rank": matcher.rank,
            "mine": partial(mine, matcher),
            "add_chats": pool.add_chats,
            "reply": pool.reply,
            "add_to_faq": faq.add,
            "ask_faq": faq.reply,
        }
        for line in sys.stdin:
            for name, arguments, options in json.loads(line):
                cpu, wall = time.process_time(), time.perf_counter()
                functions[name](*arguments, **options)
                seconds = {"wall": time.perf_counter() - wall, "cpu": time.process_time() - cpu}
            print(json.dumps(seconds), flush=True)


if __name__ == "__main__":
    main()
