"""Running a network: on our compiler, OpenVINO, ONNX Runtime, or PyTorch on a GPU."""
