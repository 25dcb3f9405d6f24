"""One side of `gpu_host.py`. It reads lists of calls, and answers with the last one's time on the host."""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

from matcher import Matcher
from matcher.runtime.engine import Engine
from matcher.runtime.folder import STARTER, ModelFolder
from matcher.runtime.graphs.devices import Device


def timing(run: Callable[..., Any], seconds: list[float]) -> Callable[..., Any]:
    def timed(*arguments: Any) -> Any:
        start = time.perf_counter()
        result = run(*arguments)
        seconds.append(time.perf_counter() - start)
        return result

    return timed


def main() -> None:
    # Only after `matcher`, which turns telemetry off.
    from onnxruntime.capi.onnxruntime_pybind11_state import InferenceSession

    on_device: list[float] = []
    for name in ("run", "run_with_iobinding"):
        setattr(InferenceSession, name, timing(getattr(InferenceSession, name), on_device))
    matcher = Matcher(Engine(ModelFolder.read(STARTER), Device(), tiled=True))
    for line in sys.stdin:
        for name, arguments, options in json.loads(line):
            on_device.clear()
            start = time.perf_counter()
            getattr(matcher, name)(*arguments, **options)
            seconds = time.perf_counter() - start - sum(on_device)
        print(json.dumps({"host": seconds}), flush=True)


if __name__ == "__main__":
    main()
