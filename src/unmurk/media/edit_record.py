"""The record, inside a photo or a video, that unmurk edited it and how."""

import re
from dataclasses import dataclass
from html import escape

from unmurk.media.photo_record import Photo
from unmurk.version import VERSION

_SOFTWARE = f"unmurk {VERSION}"
_RDF = 'xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"'
_EVENT = (
    '<rdf:li xmlns:stEvt="http://ns.adobe.com/xap/1.0/sType/ResourceEvent#" '
    'stEvt:action="edited" stEvt:softwareAgent="{}" stEvt:parameters="{}"/>'
)
# From the innermost element outwards: how to find an existing one's end, and how to make one.
_LEVELS = (
    (rb"<\w+:History\b[^>]*>\s*<rdf:Seq>.*?(</rdf:Seq>)", "{}"),
    (
        rb"(</rdf:RDF>)",
        '<rdf:Description rdf:about="" xmlns:xmpMM="http://ns.adobe.com/xap/1.0/mm/">'
        "<xmpMM:History><rdf:Seq>{}</rdf:Seq></xmpMM:History></rdf:Description>",
    ),
    (rb"(</x:x[am]pmeta>)", f"<rdf:RDF {_RDF}>{{}}</rdf:RDF>"),
)
_EMPTY_XMP = (
    '<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>'
    '<x:xmpmeta xmlns:x="adobe:ns:meta/"></x:xmpmeta><?xpacket end="w"?>'
).encode()
_MAX_JPEG_XMP_BYTES = 65500


@dataclass(frozen=True)
class EditRecord:
    """What was done to a picture. It holds no path, address or date."""

    settings: str
    """Such as `models=lowlight mode=auto strength=1.0`."""

    def __str__(self) -> str:
        return f"Edited with {_SOFTWARE}: {self.settings}"

    def add_to_photo(self, photo: Photo) -> None:
        """Add an event to the history in the photo's XMP, or else a comment."""
        xmp = self._in_history(photo.xmp or _EMPTY_XMP)
        is_too_long = photo.format == "JPEG" and len(xmp or b"") > _MAX_JPEG_XMP_BYTES
        if xmp and photo.format != "GIF" and not is_too_long:
            photo.xmp = xmp
        else:
            photo.text = self.with_comment(photo.text, "Comment")

    def with_comment(self, tags: dict[str, str], name: str = "comment") -> dict[str, str]:
        """The tags, with this record as the last line of their comment."""
        name = next((other for other in tags if other.lower() == "comment"), name)
        return tags | {name: f"{tags.get(name, '')}\n{self}".lstrip("\n")}

    def _in_history(self, xmp: bytes) -> bytes | None:
        """The packet with a new event, and otherwise the same bytes. None if it is not XMP."""
        text = _EVENT.format(_SOFTWARE, escape(self.settings))
        # All descriptions in a packet must be about the same thing.
        about = re.search(rb"""rdf:about=("[^"]*"|'[^']*')""", xmp)
        for end, element in _LEVELS:
            text = element.format(text)
            if found := re.search(end, xmp, re.S):
                new = text.encode(errors="replace")
                new = new.replace(b'rdf:about=""', about[0], 1) if about else new
                return xmp[: found.start(1)] + new + xmp[found.start(1) :]
        return None
