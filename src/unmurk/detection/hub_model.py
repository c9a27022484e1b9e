"""A Transformers detector behind the interface of our own."""

import numpy as np
from numpy.typing import NDArray

from unmurk.detection.decoding import Selection, select
from unmurk.detection.detections import Detections
from unmurk.detection.letterbox import Placement, place
from unmurk.errors import needs_extra


class HubModel:
    knows_haze = False

    def __init__(self, name: str, size: int, device: str) -> None:
        with needs_extra("hf"):
            from unmurk.backends.pytorch.hub_detector import HubDetector

        self._network, self._size = HubDetector(name, device), size
        self.class_names, self.device = self._network.class_names, device

    def place(self, width: int, height: int) -> Placement:
        scaled = place(width, height, self._size).scaled
        return Placement((width, height), scaled, canvas=scaled)

    def find(
        self, scaled: NDArray[np.uint8], placement: Placement, selection: Selection
    ) -> Detections:
        xyxy, confidence, class_id = self._network(scaled, selection.conf)
        found = Detections(placement.to_source(xyxy), confidence, class_id, self.class_names)
        return select(found, selection)
