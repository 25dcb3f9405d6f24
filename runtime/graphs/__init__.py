"""Running ONNX graphs: devices, sessions, the cache, and the jobs that a plan scores."""
