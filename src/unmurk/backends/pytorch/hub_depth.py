"""Any depth model that Transformers can load, from the Hugging Face hub or a folder."""

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

from unmurk.backends.pytorch.hub_loading import load_pretrained

_METRIC_FAMILIES = ("depth_pro", "glpn", "zoedepth")


class HubDepth:
    """A depth model. Most give disparity, which grows as things come nearer."""

    def __init__(self, name: str) -> None:
        self._processor, self._network = load_pretrained(
            transformers.AutoModelForDepthEstimation, name
        )
        config = self._network.config
        self.gives_disparity = not (
            config.model_type in _METRIC_FAMILIES
            or getattr(config, "depth_estimation_type", "") == "metric"
        )

    def __call__(self, rgb: NDArray[np.uint8]) -> NDArray[np.float32]:
        """Return the model's own values, at its own size, for `rgb` [H,W,3]."""
        inputs = self._processor(rgb, input_data_format="channels_last", return_tensors="pt")
        with torch.inference_mode():
            outputs = self._network(**inputs)
        # This also takes off any padding that the processor added.
        (found,) = self._processor.post_process_depth_estimation(outputs, [rgb.shape[:2]])
        return np.asarray(found["predicted_depth"].float().numpy())
