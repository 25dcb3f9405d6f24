"""The inference runtime, which a backend embeds. Nothing here imports torch."""

import os

# ONNX Runtime reads this once, as it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
