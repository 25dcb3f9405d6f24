"""PyTorch to ONNX, the parity check, and TensorRT engines."""
