"""The network behind `--mode auto`, as PyTorch trains it. `restoration.condition` runs it."""

import onnx
import torch
from torch import Tensor, nn

from unmurk.networks.tracing import trace
from unmurk.restoration.condition import CUES, LAYERS, judge


class ConditionCheck(nn.Module):
    """From a photo's cues [N,CUES] to logits [N,3] of darkness, haziness and backlight."""

    task = "condition"
    architecture = "condition"

    def __init__(self) -> None:
        super().__init__()
        self.settings: dict[str, object] = {}
        for name, (inputs, outputs) in LAYERS.items():
            self.add_module(name, nn.Linear(inputs, outputs))

    def forward(self, cues: Tensor) -> Tensor:
        logits: Tensor = judge(dict(self.named_parameters()), cues)
        return logits

    def to_onnx(self) -> onnx.ModelProto:
        return trace(self, torch.zeros(1, CUES), {"logits": {0: "batch"}}, {"cues": {0: "batch"}})
