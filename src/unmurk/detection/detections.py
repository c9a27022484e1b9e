"""What a detector found in one picture."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from unmurk.errors import UsageError, needs_extra

if TYPE_CHECKING:
    import supervision


@dataclass(frozen=True, eq=False)
class Detections:
    """Parallel arrays with one entry for each object; a detector puts the most confident first.

    Index it with a mask, a slice or a list to keep some: `found[found.confidence > 0.5]`.
    """

    xyxy: NDArray[np.float32]
    """[n, 4]: left, top, right and bottom, in the pixels of the upright source."""
    confidence: NDArray[np.float32]
    class_id: NDArray[np.int64]
    """Positions in `class_names`."""
    class_names: Sequence[str]
    """Every class that the detector knows."""
    track_id: NDArray[np.int64] | None = None
    """Set by a tracker; -1 for an object that it does not follow yet."""

    def __post_init__(self) -> None:
        count = len(self.xyxy)
        for name, dtype, shape in (
            ("xyxy", np.float32, (count, 4)),
            ("confidence", np.float32, (count,)),
            ("class_id", np.int64, (count,)),
            ("track_id", np.int64, (count,)),
        ):
            if name == "track_id" and self.track_id is None:
                continue
            values = np.asarray(getattr(self, name), dtype)
            if values.shape != shape and (count or values.size):
                raise UsageError(f"{name} must have the shape {shape}, not {values.shape}")
            object.__setattr__(self, name, values.reshape(shape))
        object.__setattr__(self, "class_names", tuple(self.class_names))
        if count and not 0 <= self.class_id.min() <= self.class_id.max() < len(self.class_names):
            raise UsageError(f"class_id must lie in 0..{len(self.class_names) - 1}")

    @classmethod
    def empty(cls, class_names: Sequence[str]) -> Self:
        return cls(np.empty((0, 4), "f4"), np.empty(0, "f4"), np.empty(0, "i8"), class_names)

    @property
    def labels(self) -> list[str]:
        """The class name of each object."""
        return [self.class_names[index] for index in self.class_id.tolist()]

    def __len__(self) -> int:
        return len(self.xyxy)

    def __getitem__(self, keep: int | slice | Sequence[int] | NDArray[Any]) -> Self:
        rows = np.atleast_1d(np.arange(len(self))[keep])
        return replace(
            self,
            xyxy=self.xyxy[rows],
            confidence=self.confidence[rows],
            class_id=self.class_id[rows],
            track_id=None if self.track_id is None else self.track_id[rows],
        )

    def to_supervision(self) -> "supervision.Detections":
        with needs_extra("supervision"):
            import supervision

        return supervision.Detections(
            xyxy=self.xyxy.copy(),
            confidence=self.confidence.copy(),
            class_id=self.class_id.copy(),
            tracker_id=None if self.track_id is None else self.track_id.copy(),
            data={"class_name": np.array(self.labels, dtype=str)},
        )

    @classmethod
    def from_supervision(
        cls, found: "supervision.Detections", class_names: Sequence[str] | None = None
    ) -> Self:
        """Without `class_names`, classes take the names in `found.data`, or else their numbers."""
        class_id = np.zeros(len(found), np.int64) if found.class_id is None else found.class_id
        if class_names is None:
            named = dict(zip(class_id.tolist(), found.data.get("class_name", ()), strict=False))
            class_names = [str(named.get(i, i)) for i in range(class_id.max(initial=-1) + 1)]
        confidence = np.ones(len(found)) if found.confidence is None else found.confidence
        return cls(
            np.array(found.xyxy, np.float32),
            np.array(confidence, np.float32),
            np.array(class_id, np.int64),
            class_names,
            None if found.tracker_id is None else np.array(found.tracker_id, np.int64),
        )
