"""Which of a video's tags go into a new file, and how MP4 holds them."""

from av.container import OutputContainer

# These describe the old encoding. A time code would bring a track of its own.
_STALE_TAGS = (
    *("major_brand", "minor_version", "compatible_brands", "encoder", "vendor_id", "timecode"),
    *("duration", "bps", "number_of_", "_statistics_"),
)
# The tags that have atoms of their own, which is where most players look.
_COMMON_ATOMS = {"title", "artist", "album", "date", "comment", "genre", "copyright", "location"}
_COMMON_ATOMS |= {"description", "creation_time"}
_ATOMS = {
    "mov": _COMMON_ATOMS | {"make", "model", "keywords"},
    "mp4": _COMMON_ATOMS | {"album_artist", "composer", "grouping", "lyrics", "synopsis", "show"},
}
KEYED_TAGS_FLAG = "use_metadata_tags"


def lasting_tags(tags: dict[str, str]) -> dict[str, str]:
    """The tags that are still true of a new file."""
    kept = {name: text for name, text in tags.items() if not name.lower().startswith(_STALE_TAGS)}
    if "creation_time" in kept:  # FFmpeg 9 joins those in the header and among the keys.
        kept["creation_time"] = kept["creation_time"].partition(";")[0]
    return kept


def needs_keyed_tags(container: str, tags: dict[str, str]) -> bool:
    """Whether some tag, such as a phone's place or make, fits only QuickTime's list of keys."""
    names = {name.lower().partition("-")[0] for name in tags}  # "location-eng" is a location.
    return container in _ATOMS and not names <= _ATOMS[container]


def holds_cover(output: OutputContainer) -> bool:
    """FFmpeg writes a cover only among MP4's atoms."""
    flags = output.container_options.get("movflags", "")
    return output.format.name == "mp4" and KEYED_TAGS_FLAG not in str(flags)
