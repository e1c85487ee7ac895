"""A reader of format versions 1 and 2 that shares nothing with the extension.

It follows src/format/README.md and the pages that it links to, so it fails when they and the
extension part ways. It knows a few column types, and 8 kB pages.
"""

import functools
import io
import struct
import subprocess
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow.parquet  # type: ignore[import-untyped]

Record = dict[str, Any]  # a row of a manifest table
Values = dict[int, Any]  # by attribute number

PAGE, PAGE_HEADER, DATA_PER_PAGE, ENTRIES_PER_PAGE, RANGE = 8192, 24, 8152, 204, 16384
MAGIC = b"FUSE"
PIECE, TAG = 8192, 16
PARQUET, INLINE, INHERITED = range(3)
FIRST_DELETING_MODE = 5
ROW_ID, POSITION = 10001, 10002
FIXED_TYPES = {
    "boolean": "?",
    "smallint": "h",
    "integer": "i",
    "bigint": "q",
    "double precision": "d",
}
ENTRY_COLUMNS = {
    "storage": "q",
    "added": "Q",
    "retired": "Q",
    "first_position": "q",
    "last_position": "q",
    "row_count": "q",
    "bytes_uncompressed": "q",
    "bytes_compressed": "q",
    "index_size": "q",
    "seq": "i",
    "block_count": "i",
    "added_cid": "I",
    "retired_cid": "I",
    "span": "h",
    "added_by": "c",
    "retired_by": "c",
    "payload_checksum": "i",
}


class FormatError(Exception):
    pass


def require(condition: object, what: str) -> None:
    if not condition:
        raise FormatError(what)


def _crc32c_of_byte(crc: int) -> int:
    for _ in range(8):
        crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return crc


CRC32C = [_crc32c_of_byte(byte) for byte in range(256)]


def crc32c(data: bytes) -> int:
    crc = 0xFFFFFFFF
    for byte in data:
        crc = CRC32C[(crc ^ byte) & 255] ^ crc >> 8
    return crc ^ 0xFFFFFFFF


class Cursor:
    def __init__(self, data: bytes) -> None:
        self.data, self.at = data, 0

    def more(self) -> bool:
        return self.at < len(self.data)

    def take(self, size: int) -> bytes:
        self.at += size
        require(self.at <= len(self.data), "bytes are missing")
        return self.data[self.at - size : self.at]

    def fixed(self, code: str) -> Any:
        return struct.unpack("<" + code, self.take(struct.calcsize("<" + code)))[0]

    def number(self) -> int:
        value, shift = 0, 0
        while (byte := self.take(1)[0]) & 128:
            value, shift = value | (byte & 127) << shift, shift + 7
        return value | byte << shift

    def signed(self) -> int:
        value = self.number()
        return value >> 1 ^ -(value & 1)

    def string(self) -> bytes:
        return self.take(self.number())

    def version(self) -> None:
        require(self.number() == 1, "unknown version")

    def finish(self) -> None:
        require(not self.more(), "bytes are left over")


class RelationFile:
    """The metapage, the directory and the data pages."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        meta = self.contents(0)
        magic, self.version, self.storage, self.next_position, head, space = struct.unpack_from(
            "<4sIQqII", meta
        )
        require(magic == MAGIC and head == crc32c(meta[:24]), "the metapage's head is damaged")
        require(self.version in (1, 2), "unknown version")
        self.next_block_id, self.end, self.slot_count, _, free = struct.unpack_from(
            "<QIIII", meta, 32
        )
        self.extents = struct.unpack_from("<24I", meta, 56)
        require(space == crc32c(meta[32 : 152 + 8 * free]), "the metapage is damaged")

    def contents(self, number: int) -> bytes:
        page = self.data[number * PAGE : (number + 1) * PAGE]
        return page[PAGE_HEADER : struct.unpack_from("<H", page, 12)[0]]

    def block(self, slot: int, block_id: int, size: int) -> bytes:
        require(slot < self.slot_count and block_id < self.next_block_id, "no such block")
        page, index = divmod(slot, ENTRIES_PER_PAGE)
        extent = (page + 1).bit_length() - 1
        entry = self.contents(self.extents[extent] + page + 1 - 2**extent)[40 * index :]
        found, _, first, count, second, more, own, checksum = struct.unpack_from("<QQ6I", entry)
        require(
            (found, own, checksum) == (block_id, slot, crc32c(entry[:36])), "wrong directory entry"
        )
        pages = [*range(first, first + count), *range(second, second + more)]
        parts = []
        for ordinal, number in enumerate(pages[: -(-size // DATA_PER_PAGE)]):
            contents = self.contents(number)
            require(number < self.end, "a page is past the end")
            require(
                contents[:16] == struct.pack("<QI4s", block_id, ordinal, MAGIC), "wrong data page"
            )
            parts.append(contents[16:])
        return b"".join(parts)[:size]


@dataclass
class Column:
    number: int
    type: str
    missing: Any = None


@dataclass
class Bounds:
    nulls: int
    low: Any
    high: Any


@dataclass
class Address:
    storage: int
    block: int
    slot: int = 0
    uri: str | None = None
    writer: int = 0
    xid: int = 0

    def path(self) -> Path:
        assert self.uri is not None
        directory = Path(
            self.uri.removeprefix("file://"), f"{self.storage:016x}-{self.writer:016x}"
        )
        return directory / "_b" / f"{self.xid:016x}-{self.block:016x}.parquet"


@dataclass
class Block:
    format: int
    rows: int
    first: int
    last: int
    uncompressed: int
    address: Address | None = None
    size: int = 0
    ending: int = 0
    checksums: tuple[int, int] = (0, 0)
    row_groups: int = 0
    statistics: dict[int, Bounds] = field(default_factory=dict)
    positions: list[int] = field(default_factory=list)
    field_ids: tuple[int, ...] = ()
    tuples: list[tuple[int, int, bytes]] = field(default_factory=list)
    key_range: bytes = b""
    signature: bytes = b""


@dataclass
class Segment:
    blocks: list[Block]
    commands: dict[int, int]  # by position, less the entry's added_cid


@dataclass
class Mark:
    cid: int
    successor: int


def read_statistics(data: bytes) -> dict[int, Bounds]:
    cursor, columns = Cursor(data), {}
    if data:
        cursor.version()
        cursor.signed()
    while cursor.more():
        number, flags, nulls = cursor.signed(), cursor.fixed("B"), cursor.signed()
        order = flags & 7
        if order == 3:
            cursor.signed()
        low = read_bound(cursor, order) if flags & 0x08 else None
        high = read_bound(cursor, order) if flags & 0x10 else None
        columns[number] = Bounds(nulls, low, high)
    return columns


def read_bound(cursor: Cursor, order: int) -> Any:
    if order == 2:
        return cursor.fixed("d")
    return cursor.take(cursor.signed()) if order == 4 else cursor.signed()


def read_block(cursor: Cursor, first_position: int) -> Block:
    kind, rows, first = cursor.number(), cursor.number(), first_position + cursor.number()
    block = Block(kind, rows, first, first + cursor.number(), cursor.number())
    if kind == INLINE:
        for _ in range(rows):
            position = first + cursor.number()
            row_id, length = (position - cursor.number()) % 2**64, cursor.number()
            require(not any(cursor.take(-(cursor.at + 4) % 8)), "padding is not zero")
            block.tuples.append((position, row_id, cursor.take(length)))
        return block
    is_object, address = cursor.number(), Address(cursor.number(), cursor.number())
    if is_object:
        address.uri = cursor.string().decode()
        address.writer, address.xid = cursor.number(), cursor.number()
    else:
        address.slot = cursor.number()
    block.address, block.size, block.ending = address, cursor.number(), cursor.number()
    block.checksums = cursor.fixed("I"), cursor.fixed("I")
    _codec, block.row_groups, _bloom_bytes = cursor.number(), cursor.number(), cursor.number()
    block.statistics = read_statistics(cursor.string())
    for _ in range(cursor.number()):
        start = first + cursor.number()
        first = start + cursor.number()
        block.positions += range(start, first)
    if kind == INHERITED:
        block.field_ids = tuple(number for (number,) in struct.iter_unpack("<h", cursor.string()))
    return block


def read_segment(payload: bytes, first_position: int, block_count: int) -> Segment:
    cursor = Cursor(payload)
    version = cursor.number()
    require(version in (1, 2, 3), "unknown version")
    read_statistics(cursor.string())
    blocks = []
    for _ in range(block_count):
        blocks.append(read_block(cursor, first_position))
        if version >= 2:
            blocks[-1].signature = cursor.string()
    commands: dict[int, int] = {}
    end, command = first_position, 0
    for _ in range(cursor.number()):
        start = end + cursor.number()
        end, command = start + cursor.number(), command + cursor.signed()
        width = cursor.number() if version >= 3 else 0
        step = cursor.number() if width else 0
        for position in range(start, end):
            commands[position] = command + (position - start) // max(width, 1) * step
    if cursor.more():
        for block in blocks:
            block.key_range = cursor.string()
    cursor.finish()
    return Segment(blocks, commands)


def read_key_range(data: bytes) -> list[int | bytes | None]:
    """The values of the lowest key and then those of the highest."""
    cursor = Cursor(data[8:])
    values: list[int | bytes | None] = []
    while cursor.more():
        length = cursor.fixed("i")
        values.append(
            None if length == -2 else cursor.fixed("q") if length == -1 else cursor.take(length)
        )
    return values


def read_deletion(entry: Record) -> dict[int, Mark]:
    """The positions that the entry deletes."""
    cursor, position, expected = Cursor(entry["payload"]), entry["first_position"], 0
    cursor.version()
    mode, has_successors, count = cursor.number(), cursor.number(), cursor.number()
    marks: dict[int, Mark] = {}
    cid = entry["added_cid"]
    while len(marks) < count:
        head = cursor.number()
        position += head >> 2
        length = cursor.number() if head & 1 else 1
        if head & 2:
            cid += cursor.signed()
        successor = expected + cursor.signed() if has_successors else 0
        for i in range(length):
            marks[position + i] = Mark(cid, successor + i if successor > 0 else successor)
        position += length
        expected = successor + length if successor > 0 else successor
    cursor.finish()
    return marks if mode >= FIRST_DELETING_MODE else {}


def verify_entry(entry: Record) -> None:
    columns = struct.pack(
        "<" + "".join(ENTRY_COLUMNS.values()), *(entry[name] for name in ENTRY_COLUMNS)
    )
    require(crc32c(columns) == entry["checksum"] % 2**32, "an entry is damaged")
    require(crc32c(entry["payload"]) == entry["payload_checksum"] % 2**32, "a payload is damaged")


def read_tuple(data: bytes, columns: list[Column]) -> Values:
    count, flags, offset = struct.unpack_from("<HHB", data, 18)
    cursor = Cursor(data[offset:])
    values: Values = {}
    for i, column in enumerate(columns[: count & 0x7FF]):
        if flags & 1 and not data[23 + i // 8] >> i % 8 & 1:
            values[column.number] = None
        elif code := FIXED_TYPES.get(column.type):
            cursor.take(-cursor.at % struct.calcsize(code))
            values[column.number] = cursor.fixed(code)
        elif cursor.data[cursor.at] & 1:
            values[column.number] = cursor.take((cursor.fixed("B") >> 1) - 1).decode()
        else:
            cursor.take(-cursor.at % 4)
            values[column.number] = cursor.take((cursor.fixed("I") >> 2) - 4).decode()
    return values


def gmac(key: bytes, number: int, data: bytes) -> bytes:
    nonce = number.to_bytes(12, "little")
    options = f"-cipher AES-128-GCM -macopt hexkey:{key.hex()} -macopt hexiv:{nonce.hex()}"
    return subprocess.check_output(f"openssl mac -binary {options} GMAC".split(), input=data)


@functools.cache
def verify_signature(signature: bytes, data: bytes, ending: int) -> None:
    key, last_tag = signature[:TAG], signature[TAG:]
    count = -(-(len(data) - ending) // (PIECE + TAG))
    end = len(data) - ending - count * TAG
    body, trailer = data[:end], data[end:]
    tags = b"".join(gmac(key, n, body[n * PIECE : (n + 1) * PIECE]) for n in range(count))
    require(trailer.startswith(tags) and gmac(key, count, trailer) == last_tag, "a block is forged")


def read_parquet(block: Block, data: bytes) -> Iterator[tuple[int, int, Values]]:
    require(len(data) == block.size, "a block has the wrong size")
    require(
        (zlib.crc32(data[-block.ending :]), zlib.crc32(data)) == block.checksums,
        "a block is damaged",
    )
    if block.signature:
        verify_signature(block.signature, data, block.ending)
    file = pyarrow.parquet.ParquetFile(io.BytesIO(data))
    require(file.metadata.metadata[b"fuse.version"] == b"1", "unknown version")
    require(file.num_row_groups == block.row_groups, "wrong number of row groups")
    table = file.read(use_threads=False)
    fields = {int(f.metadata[b"PARQUET:field_id"]): table[f.name].to_pylist() for f in table.schema}
    positions = block.positions or fields[POSITION]
    row_ids = fields.get(ROW_ID, positions)
    require(
        (len(positions), min(positions), max(positions)) == (block.rows, block.first, block.last),
        "wrong positions",
    )
    if block.format == INHERITED:
        fields = {n: fields[id_] for n, id_ in enumerate(block.field_ids, 1) if id_ in fields}
    for number, bounds in block.statistics.items():
        verify_bounds(bounds, fields[number])
    for i, (position, row_id) in enumerate(zip(positions, row_ids, strict=True)):
        yield position, row_id, {number: values[i] for number, values in fields.items()}


def verify_bounds(bounds: Bounds, values: list[Any]) -> None:
    require(bounds.nulls in (-1, values.count(None)), "wrong count of NULLs")
    present = [v.encode() if isinstance(v, str) else v for v in values if v is not None]
    require(bounds.low is None or bounds.low <= min(present), "wrong minimum")
    require(bounds.high is None or bounds.high >= max(present), "wrong maximum")


@dataclass
class Point:
    """By default, the one that sees every transaction."""

    xmax: int = 2**64
    unseen: frozenset[int] = frozenset()
    cut_xid: int = 0
    cut_cid: int = 0

    def sees(self, xid: int, cid: int) -> bool:
        if xid == self.cut_xid:
            return cid < self.cut_cid
        return xid < self.xmax and xid not in self.unseen


def read_point(data: bytes) -> Point:
    version, cut_cid, xmax, cut_xid = struct.unpack_from("<IIQQ", data)
    require(version == 1, "unknown version")
    unseen = frozenset(xid for (xid,) in struct.iter_unpack("<Q", data[24:]))
    return Point(xmax, unseen, cut_xid, cut_cid)


@dataclass
class Version:
    row_id: int
    values: tuple[Any, ...]


@dataclass
class Database:
    """The committed rows of the manifest tables, and the tables' files by storage id."""

    segments: list[Record]
    deletions: list[Record]
    loans: list[Record]
    files: dict[int, RelationFile]

    def blocks(self, storage: int, point: Point) -> Iterator[Block]:
        for entry in live(self.segments, storage, point):
            yield from read_segment(
                entry["payload"], entry["first_position"], entry["block_count"]
            ).blocks

    def rows(self, storage: int, columns: list[Column], point: Point) -> dict[int, Version]:
        """A table's rows by position."""
        rows: dict[int, Version] = {}
        for entry in live(self.segments, storage, point):
            segment = read_segment(entry["payload"], entry["first_position"], entry["block_count"])
            for block in segment.blocks:
                for position, version in self.versions(storage, block, columns):
                    if point.sees(
                        entry["added"], entry["added_cid"] + segment.commands.get(position, 0)
                    ):
                        rows[position] = version
        for entry in live(self.deletions, storage, point):
            if entry["added_by"] == b"t":
                rows = {p: version for p, version in rows.items() if p > entry["last_position"]}
                continue
            for position, mark in read_deletion(entry).items():
                if point.sees(entry["added"], mark.cid):
                    rows.pop(position, None)
        return rows

    def versions(
        self, storage: int, block: Block, columns: list[Column]
    ) -> Iterator[tuple[int, Version]]:
        if block.format == INLINE:
            rows = [(p, row_id, read_tuple(data, columns)) for p, row_id, data in block.tuples]
        else:
            rows = list(read_parquet(block, self.block_bytes(storage, block)))
        for position, row_id, values in rows:
            yield position, Version(row_id, tuple(values.get(c.number, c.missing) for c in columns))

    def block_bytes(self, storage: int, block: Block) -> bytes:
        address = block.address
        assert address is not None
        name = (storage, address.storage, address.block)
        for loan in self.loans:
            if (loan["borrower"], loan["storage"], loan["block"] % 2**64) == name:
                held = (
                    loan["held_block"] % 2**64,
                    loan["held_slot"],
                    loan["held_uri"],
                    loan["held_writer"] % 2**64,
                )
                address = Address(loan["holder"], *held, loan["held_xid"])
        if address.uri is not None:
            return address.path().read_bytes()
        return self.files[address.storage].block(address.slot, address.block, block.size)


def live(entries: list[Record], storage: int, point: Point) -> Iterator[Record]:
    for entry in entries:
        if entry["storage"] == storage:
            if "checksum" in entry:  # an item has its frame's or its pack's
                verify_entry(entry)
            retired = entry["retired"] and point.sees(entry["retired"], entry["retired_cid"])
            if point.sees(entry["added"], entry["added_cid"]) and not retired:
                yield entry


def read_snapshot_manifest(data: bytes) -> tuple[str, list[str], dict[int, Version]]:
    """The snapshot's id, its columns' names, and its rows by position."""
    require(data[-4:] == struct.pack("<I", zlib.crc32(data[:-4])), "the manifest is damaged")
    cursor = Cursor(data[:-4])
    require(cursor.take(8) == b"FUSESNAP", "not a manifest")
    cursor.version()
    snapshot_id, _encoding, _next_position = cursor.string(), cursor.string(), cursor.number()
    names, columns = [], []
    for number in range(1, cursor.number() + 1):
        name, _type, base_type = (cursor.string().decode() for _ in range(3))
        names.append(name)
        columns.append(Column(number, base_type.removeprefix("pg_catalog.")))
    missing = read_tuple(cursor.string(), columns)
    for column in columns:
        column.missing = missing.get(column.number)
    rows: dict[int, Version] = {}
    for _ in range(cursor.number()):
        first, _last, block_count = cursor.number(), cursor.number(), cursor.number()
        for block in read_segment(cursor.string(), first, block_count).blocks:
            rows.update(Database([], [], [], {}).versions(0, block, columns))
    for _ in range(cursor.number()):
        position = cursor.number() * RANGE
        end, deleted = position + RANGE, False
        while position < end:
            length = cursor.number()
            for gone in range(position, position + length) if deleted else ():
                rows.pop(gone, None)
            position, deleted = position + length, not deleted
    cursor.finish()
    return snapshot_id.decode(), names, rows
