"""A policy as C, Python or ONNX, and a run's data as CSV."""
