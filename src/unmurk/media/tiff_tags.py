"""Directories of tags, as TIFF files and EXIF blocks both store them."""

import struct
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import numpy as np

Order: TypeAlias = Literal["<", ">"]
BYTE, SHORT, LONG, RATIONAL, UNDEFINED = 1, 3, 4, 5, 7
EXIF_DIRECTORY, GPS_DIRECTORY, INTEROP_DIRECTORY = 34665, 34853, 40965
MAX_DIRECTORIES = 65535

_DTYPES = {1: "u1", 2: "u1", 3: "u2", 4: "u4", 5: "u4", 6: "i1", 7: "u1", 8: "i2", 9: "i4"}
_DTYPES |= {10: "i4", 11: "f4", 12: "f8", 13: "u4", 16: "u8", 18: "u8", 129: "u1"}
_FRACTIONS = (5, 10)


@dataclass
class Tag:
    type: int
    values: np.ndarray[tuple[int, ...], np.dtype[np.generic]]
    """A view of the data that was read. A fraction takes two."""
    offset: int = 0
    """Where the values were found."""
    entry: int = 0
    """Where the directory lists the tag."""

    @classmethod
    def of(cls, type: int, values: bytes | list[int]) -> "Tag":
        is_raw = isinstance(values, bytes)
        return cls(type, np.array(memoryview(bytes(values)) if is_raw else values, _DTYPES[type]))


@dataclass
class Directory:
    tags: dict[int, Tag] = field(default_factory=dict)
    children: dict[int, "Directory"] = field(default_factory=dict)
    offset: int = 0
    link: int = 0
    """Where the offset of the next directory was found."""

    def numbers(self, code: int) -> list[int]:
        tag = self.tags.get(code)
        return tag.values.tolist() if tag and tag.values.dtype.kind != "f" else []

    def number(self, code: int, default: int = 0) -> int:
        return next(iter(self.numbers(code)), default)

    def block(self, code: int) -> bytes | None:
        tag = self.tags.get(code)
        return tag.values.tobytes() if tag else None


class TagReader:
    """Reads directories, and passes over any tag or directory that lies outside the data."""

    def __init__(self, data: bytes | bytearray) -> None:
        if data[:2] not in (b"II", b"MM") or len(data) < 16:
            raise ValueError("it has no TIFF header")
        self._data = data
        self.order: Order = "<" if data[:2] == b"II" else ">"
        is_big = b"+" in data[2:4]
        self._count, self._word = ("Q", "Q") if is_big else ("H", "I")
        self._word_bytes = 8 if is_big else 4
        self._tags_left = len(data)  # Only directories that overlap can list more.

    def chain(self) -> list[Directory]:
        """The top-level directories, up to any that leads back to an earlier one."""
        found: dict[int, Directory] = {}
        link = self._word_bytes
        while (offset := self._read(self._word, link)) and offset not in found:
            if len(found) == MAX_DIRECTORIES:
                raise ValueError(f"it has more than {MAX_DIRECTORIES} pages")
            found[offset] = self.directory(offset)
            link = found[offset].link
        return list(found.values())

    def directory(self, offset: int) -> Directory:
        start, step = offset + struct.calcsize(self._count), 4 + 2 * self._word_bytes
        end = start + step * self._read(self._count, offset)
        directory = Directory(offset=offset, link=end)
        for entry in range(start, min(end, len(self._data) - step + 1), step):
            self._tags_left -= 1
            if self._tags_left < 0:
                raise ValueError("its directories overlap")
            code, type, count = struct.unpack_from(f"{self.order}HH{self._word}", self._data, entry)
            if type not in _DTYPES:
                continue
            dtype = np.dtype(self.order + _DTYPES[type])
            count *= 2 if type in _FRACTIONS else 1
            place = entry + 4 + self._word_bytes
            if count * dtype.itemsize > self._word_bytes:
                place = self._read(self._word, place)
            if count and place + count * dtype.itemsize <= len(self._data):
                values = np.frombuffer(self._data, dtype, count, place)
                directory.tags.setdefault(code, Tag(type, values, place, entry))
        return directory

    def with_children(self, directory: Directory) -> Directory:
        """Follow the tags that point at the EXIF, GPS and interoperability directories."""

        def follow(parent: Directory, code: int) -> None:
            if (offset := parent.number(code)) > 0:
                parent.children[code] = self.directory(offset)

        follow(directory, EXIF_DIRECTORY)
        follow(directory, GPS_DIRECTORY)
        if EXIF_DIRECTORY in directory.children:
            follow(directory.children[EXIF_DIRECTORY], INTEROP_DIRECTORY)
        return directory

    def _read(self, format: str, offset: int) -> int:
        if offset + struct.calcsize(format) > len(self._data):
            return 0
        return int(struct.unpack_from(self.order + format, self._data, offset)[0])


class TagWriter:
    """Appends data and directories to a TIFF header."""

    def __init__(self, order: Order) -> None:
        self.data = bytearray(b"II*\0\0\0\0\0" if order == "<" else b"MM\0*\0\0\0\0")
        self._order, self._link = order, 4
        self._placed: dict[int, Tag] = {}

    def append(self, content: bytes) -> int:
        """Add `content` at an even offset, and return that."""
        self.data += bytes(len(self.data) % 2)
        if len(self.data) + len(content) >= 2**32:
            raise ValueError("TIFF holds at most 4 GB")
        self.data += content
        return len(self.data) - len(content)

    def pin(self, tag: Tag) -> None:
        """Put a tag's values at the offset where they were found. Call this before the rest."""
        self.data += bytes(max(0, tag.offset - len(self.data))) + tag.values.tobytes()
        self._placed[tag.offset] = tag

    def add(self, directory: Directory) -> None:
        """Add a top-level directory."""
        offset = self._write(directory)
        struct.pack_into(f"{self._order}I", self.data, self._link, offset)
        self._link = len(self.data) - 4

    def _write(self, directory: Directory) -> int:
        pointers = (EXIF_DIRECTORY, GPS_DIRECTORY, INTEROP_DIRECTORY)
        tags = {code: tag for code, tag in directory.tags.items() if code not in pointers}
        for code, child in directory.children.items():
            if child.tags:
                tags[code] = Tag.of(LONG, [self._write(child)])
        entries = [struct.pack(f"{self._order}H", len(tags))]
        for code, tag in sorted(tags.items()):
            type = LONG if tag.type in (16, 18) else tag.type  # BigTIFF's own types.
            value = tag.values.astype(self._order + _DTYPES[type]).tobytes()
            if len(value) > 4:
                place = tag.offset if self._placed.get(tag.offset) is tag else self.append(value)
                value = struct.pack(f"{self._order}I", place)
            count = len(tag.values) // (2 if type in _FRACTIONS else 1)
            entries.append(struct.pack(f"{self._order}HHI4s", code, type, count, value))
        return self.append(b"".join(entries) + bytes(4))
