"""The ways to run a model, ONNX on the CPU and torch on GPUs, and the choice between them."""
