"""Any object detector that Transformers can load, from the Hugging Face hub or a folder."""

import threading
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

from unmurk.backends.pytorch.hub_loading import load_pretrained

_RESNET_DEPTHS = {"resnet50": [3, 4, 6, 3], "resnet101": [3, 4, 23, 3]}


class HubDetector:
    """A detector that threads may share. No code from the model's repository is run."""

    def __init__(self, name: str, device: str = "cpu") -> None:
        self._processor, network = load_pretrained(
            transformers.AutoModelForObjectDetection, name, _replace_timm_resnet
        )
        self._network = network.to(device)
        names = self._network.config.id2label
        self.class_names = tuple(names[index] for index in range(len(names)))
        self._running = threading.Lock()

    def __call__(
        self, rgb: NDArray[np.uint8], conf: float
    ) -> tuple[NDArray[np.float32], NDArray[np.float32], NDArray[np.int64]]:
        """Return boxes in the pixels of `rgb` [H,W,3], their confidences and their classes."""
        takes_any_size = self._processor.size.get("shortest_edge") is not None
        inputs = self._processor(
            rgb,
            do_resize=not takes_any_size,
            input_data_format="channels_last",
            return_tensors="pt",
        )
        with self._running, torch.inference_mode():
            outputs = self._network(**inputs.to(self._network.device))
        (found,) = self._processor.post_process_object_detection(
            outputs, threshold=conf, target_sizes=[rgb.shape[:2]]
        )
        boxes, scores, labels = (found[key].cpu().numpy() for key in ("boxes", "scores", "labels"))
        return boxes, scores, labels


def _replace_timm_resnet(config: Any) -> dict[str, str] | None:
    """Swap DETR's backbone for Transformers' equal one, which needs neither timm nor torchvision.

    Returns how the checkpoint's names change.
    """
    backbone = getattr(config, "backbone_config", None)
    depths = _RESNET_DEPTHS.get(getattr(backbone, "backbone", ""))
    if depths is None or getattr(backbone, "output_stride", None):
        return None
    config.backbone_config = transformers.AutoConfig.for_model(
        "resnet", depths=depths, out_indices=list(config.backbone_config.out_indices)
    )
    names = {
        r"model\.conv1\.": "model.embedder.embedder.convolution.",
        r"model\.bn1\.": "model.embedder.embedder.normalization.",
    }
    for stage in range(4):
        old, new = rf"model\.layer{stage + 1}\.(\d+)\.", rf"model.encoder.stages.{stage}.layers.\1."
        names[rf"{old}downsample\.0\."] = f"{new}shortcut.convolution."
        names[rf"{old}downsample\.1\."] = f"{new}shortcut.normalization."
        for layer in range(3):
            names[rf"{old}conv{layer + 1}\."] = f"{new}layer.{layer}.convolution."
            names[rf"{old}bn{layer + 1}\."] = f"{new}layer.{layer}.normalization."
    return names
