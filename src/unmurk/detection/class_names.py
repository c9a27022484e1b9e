"""Matching classes by name, across sets that spell them differently."""

from collections.abc import Iterable, Sequence

from unmurk.errors import UsageError

COCO_CLASSES = (
    "person", "bicycle", "car", "motorcycle", "airplane", "bus", "train", "truck", "boat",
    "traffic light", "fire hydrant", "stop sign", "parking meter", "bench", "bird", "cat", "dog",
    "horse", "sheep", "cow", "elephant", "bear", "zebra", "giraffe", "backpack", "umbrella",
    "handbag", "tie", "suitcase", "frisbee", "skis", "snowboard", "sports ball", "kite",
    "baseball bat", "baseball glove", "skateboard", "surfboard", "tennis racket", "bottle",
    "wine glass", "cup", "fork", "knife", "spoon", "bowl", "banana", "apple", "sandwich", "orange",
    "broccoli", "carrot", "hot dog", "pizza", "donut", "cake", "chair", "couch", "potted plant",
    "bed", "dining table", "toilet", "tv", "laptop", "mouse", "remote", "keyboard", "cell phone",
    "microwave", "oven", "toaster", "sink", "refrigerator", "book", "clock", "vase", "scissors",
    "teddy bear", "hair drier", "toothbrush",
)  # fmt: skip

# As VOC, RTTS and ExDark spell COCO's classes.
_COCO_SPELLING = {
    "aeroplane": "airplane",
    "diningtable": "dining table",
    "motorbike": "motorcycle",
    "people": "person",
    "pottedplant": "potted plant",
    "sofa": "couch",
    "table": "dining table",
    "tvmonitor": "tv",
}


def _plain(name: str) -> str:
    return name.strip().lower().replace("_", " ")


def _as_in_coco(name: str) -> str:
    return _COCO_SPELLING.get(_plain(name), _plain(name))


def find_class(name: str, class_names: Sequence[str]) -> int | None:
    """The position of `name` in `class_names`. The closest spelling wins."""
    for spelling in (str, _plain, _as_in_coco):
        known = [spelling(other) for other in class_names]
        if spelling(name) in known:
            return known.index(spelling(name))
    return None


def choose_classes(names: str | Iterable[str], class_names: Sequence[str]) -> list[int]:
    """The positions of the classes that the user named, in a list or separated by commas."""
    chosen = []
    for name in names.split(",") if isinstance(names, str) else names:
        position = find_class(str(name), class_names)
        if position is None:
            raise UsageError(f"no class named {name!r}; there are {', '.join(class_names)}")
        chosen.append(position)
    return sorted(set(chosen))
