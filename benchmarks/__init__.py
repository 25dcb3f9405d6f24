"""Speed and accuracy measurements. docs/benchmarks.md says how to run each."""

import os

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
