"""Reads journals and packs as src/format/journal.md describes them, for format_reader.py."""

import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import pyarrow  # type: ignore[import-untyped]

from format_reader import PAGE, PAGE_HEADER, Cursor, Record, RelationFile, crc32c, require

RING = "<QQQQQQQI14II"
FIRST_FRAME = PAGE_HEADER + 16
INDEX_BITS, OFFSET_BITS = 14, 15
ENTRY_NUMBERS = [
    "seq",
    "added_cid",
    "row_count",
    "block_count",
    "bytes_uncompressed",
    "bytes_compressed",
]
PACK_COLUMNS = {
    "storage": "q",
    "folder": "Q",
    "first_xid": "Q",
    "last_xid": "Q",
    "low": "q",
    "high": "q",
    "inline_bytes": "q",
    "seq": "i",
    "item_count": "i",
    "item_bytes": "i",
    "retired_cid": "I",
    "retired_by": "c",
    "kind": "c",
    "span": "c",
    "journaled": "?",
    "payload_checksum": "i",
}


class Item:
    def __init__(self, place: int, data: bytes) -> None:
        self.place, self.body = place, Cursor(data)
        self.kind = self.body.take(1)
        self.xid, self.low = self.body.number(), self.body.number()
        self.high = self.low + self.body.number()


@dataclass
class Items:
    """Entries in the form of rows, and the xid and query ids of each commit by storage and time."""

    segments: list[Record] = field(default_factory=list)
    deletions: list[Record] = field(default_factory=list)
    commits: dict[tuple[int, int], tuple[int, bytes]] = field(default_factory=dict)

    def add(self, storage: int, item: Item, pack: Record | None = None) -> None:
        body = item.body
        if item.kind == b"c":
            _displacement, _operations = body.number(), body.number()
            self.commits[storage, item.low] = item.xid, body.data[body.at :]
        elif item.kind == b"w":
            del self.commits[storage, item.low]
        else:
            entry: Record = {name: body.number() for name in ENTRY_NUMBERS}
            entry.update(storage=storage, added=item.xid, added_by=b"w", retired=0, retired_by=b"-")
            entry.update(first_position=item.low, last_position=item.high)
            entry.update(payload=body.data[body.at :])
            if pack is not None:
                entry.update({name: pack[name] for name in ("retired_cid", "retired_by")})
                entry.update(retired=pack["folder"])
            {b"s": self.segments, b"d": self.deletions}[item.kind].append(entry)

    def add_pack(self, pack: Record) -> None:
        values = (pack[name] if pack[name] != b"" else b"\0" for name in PACK_COLUMNS)
        columns = struct.pack("<" + "".join(PACK_COLUMNS.values()), *values)
        require(crc32c(columns) == pack["checksum"] % 2**32, "a pack is damaged")
        require(crc32c(pack["payload"]) == pack["payload_checksum"] % 2**32, "a payload is damaged")
        cursor = Cursor(
            pyarrow.decompress(pack["payload"], pack["item_bytes"], "zstd", asbytes=True)
        )
        for _ in range(pack["item_count"]):
            item = Item(0, cursor.string())
            require(pack["first_xid"] <= item.xid <= pack["last_xid"], "wrong range of xids")
            require(pack["low"] <= item.low and item.high <= pack["high"], "wrong bounds")
            if pack["kind"] != b"m":
                self.add(pack["storage"], item, pack)
        cursor.finish()

    def add_journal(self, file: RelationFile, has_committed: Callable[[int], bool]) -> None:
        if file.version == 1:
            return
        state = file.data[PAGE - struct.calcsize(RING) : PAGE]
        start, _, frozen_before, _, _, _, tail, _, *extents, checksum = struct.unpack(RING, state)
        require(crc32c(state[:-4]) == checksum, "the ring's state is damaged")

        items: list[Item] = []
        for item in read_frames(file, extents, start, tail):
            outcome = item.xid + item.body.number() if item.kind == b"f" else item.xid
            if item.xid >= frozen_before and not has_committed(outcome):
                continue
            items = list(left_by(item, items)) if item.kind == b"f" else [*items, item]
        for item in items:
            self.add(file.storage, item)


def read_frames(file: RelationFile, extents: list[int], place: int, tail: int) -> Iterator[Item]:
    while place >> OFFSET_BITS <= tail >> OFFSET_BITS:
        number, index = divmod(place >> OFFSET_BITS, 2**INDEX_BITS)
        extent = (index + 1).bit_length() - 1
        page = Cursor(file.contents(extents[extent] + index + 1 - 2**extent))
        found, following, magic = struct.unpack("<QI4s", page.take(16))
        require((found, magic) == (number, b"FUSJ"), "wrong page of the ring")
        page.at = place % 2**OFFSET_BITS - PAGE_HEADER
        while page.more():
            checksum, data = page.fixed("I"), page.take(page.fixed("H"))
            require(checksum == (crc32c(data) ^ place ^ place >> 32) % 2**32, "a frame is damaged")
            if any(data):
                yield Item(place, data)
            place += 6 + len(data)
        place = ((number + 1) << INDEX_BITS | following) << OFFSET_BITS | FIRST_FRAME


def left_by(fold: Item, items: list[Item]) -> Iterator[Item]:
    _start, end, xmax = (fold.body.number() for _ in range(3))
    left = [xmax]
    while fold.body.more():
        left.append(left[-1] - fold.body.number())
    return (item for item in items if item.place >= end or item.xid >= xmax or item.xid in left)
