"""What the API takes and gives, as its OpenAPI description shows it."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from unmurk.detection.detector import RestoreMode
from unmurk.media.excerpt import MAX_STACK
from unmurk.restoration.restorer import MAX_DENOISE, MAX_EXPOSURE, Mode


class _Options(BaseModel, extra="forbid"):
    conf: float = Field(0.25, ge=0, le=1, description="The least confidence.")
    iou: float = Field(0.7, ge=0, le=1, description="The most that a class's boxes may overlap.")
    classes: str | None = Field(None, description="Keep these only, such as `person,car`.")
    start: str | None = Field(None, description="Where a clip begins: seconds, or as `1:02.5`.")
    end: str | None = Field(None, description="Where a clip ends.")

    @classmethod
    def explain(cls, name: str) -> str:
        """What the option `name` takes, for a client that got it wrong."""
        properties = cls.model_json_schema()["properties"]
        if name not in properties:
            return f"'{name[:40]}' is not an option; there are {', '.join(properties)}"
        option = properties[name].get("anyOf", [properties[name]])[0]
        if "enum" in option:
            return f"{name} must be one of {', '.join(option['enum'])}"
        if "maximum" in option:
            return f"{name} must be a number from {option['minimum']:g} to {option['maximum']:g}"
        return f"{name} must be {'true or false' if option['type'] == 'boolean' else 'text'}"


class RestoreOptions(_Options):
    mode: Mode = Field("auto", description="auto does what the picture needs, if anything.")
    strength: float = Field(1, ge=0, le=1, description="From 0, untouched, to 1, in full.")
    best: bool = Field(False, description="Remove coarse noise too, for photos. Far slower.")
    exposure: float = Field(
        0, ge=-MAX_EXPOSURE, le=MAX_EXPOSURE, description="Stops above or below the usual result."
    )
    denoise: float = Field(1, ge=0, le=MAX_DENOISE, description="From 0, off, to 2, strong.")
    white_balance: bool = Field(False, description="Remove a colour cast.")
    boxes: bool = Field(False, description="Also draw what the detector finds.")
    strip: bool = Field(False, description="Write no location or other metadata.")
    format: Literal["jpg", "png", "webp", "tif", "avif", "heic", "mp4", "webm"] | None = Field(
        None,
        description="By default a photo keeps its format, and a clip becomes MP4. "
        "In a photo's format, a clip gives its frame at `start`.",
    )
    crop: str | None = Field(None, description="The region to keep, as `X,Y,W,H`.")
    stack: int | None = Field(
        None, ge=1, le=MAX_STACK, description="Merge this many frames around `start` into a photo."
    )
    progress: str | None = Field(
        None, description="A random name, under which `/v1/progress` reports on a clip."
    )


class DetectOptions(_Options):
    restore: RestoreMode = Field("auto", description="How to restore first.")
    tile: bool = Field(False, description="Also look in overlapping tiles, for small objects.")


class Detection(BaseModel):
    label: str
    confidence: float
    xyxy: tuple[float, float, float, float] = Field(description="In the upright source's pixels.")


class Found(BaseModel):
    source: str
    frame: int
    time: float
    width: int
    height: int
    detections: list[Detection]


class Progress(BaseModel):
    frames: int = Field(default=0, description="Those done; 0 also while it waits, and afterwards.")
    total: int | None = Field(default=None, description="As the clip states it, if it does.")


class Problem(BaseModel):
    detail: str


_FILE = {"type": "string", "format": "binary"}
_FORM = {"type": "object", "properties": {"file": _FILE}, "required": ["file"]}

UPLOAD = {
    "requestBody": {
        "required": True,
        "description": "A photo or a clip: as the body, or as a form's one file.",
        "content": {
            "application/octet-stream": {"schema": _FILE},
            "multipart/form-data": {"schema": _FORM},
        },
    }
}
PROBLEMS: dict[int | str, dict[str, Any]] = {
    status: {"model": Problem, "description": description}
    for status, description in {
        400: "An option is wrong.",
        401: "The token is missing or wrong.",
        403: "The request came from another site's page, or under a foreign host name.",
        408: "The upload stalled.",
        413: "The upload is too large, needs too much memory, or has too many frames.",
        415: "The upload is not a photo or a clip.",
        422: "The upload is damaged, or cannot be written in that format.",
        503: "The queue is full, or the server is stopping.",
    }.items()
}
RESTORED: dict[str, Any] = {
    "description": "The restored photo or clip.",
    "content": {"image/*": {"schema": _FILE}, "video/*": {"schema": _FILE}},
    "headers": {
        name: {"description": description, "schema": {"type": "string"}}
        for name, description in {
            "Unmurk-Condition": "The verdict: dark, backlit, hazy, both or fine; or several.",
            "Unmurk-Clip": "For a clip: JSON, its width, height, frames, end and summary.",
            "Unmurk-Found": "With `boxes`: JSON, each label's highest count in one picture.",
            "Unmurk-Warnings": "If there are any: JSON, what was damaged or had to be left out.",
            "Server-Timing": "`work;dur=` the milliseconds from reading it to having written it.",
        }.items()
    },
}
PREVIEW: dict[str, Any] = {"description": "A PNG.", "content": {"image/png": {"schema": _FILE}}}
FOUND: dict[str, Any] = {
    "model": Found,
    "description": "One object for a photo. For a clip or several pages, one on each line.",
    "content": {"application/x-ndjson": {}},
}
