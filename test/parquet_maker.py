"""Builds Parquet files of one column, "v", byte by byte: shapes that today's writers don't make.

A Thrift struct is a dict by field id. The numbers are those of parquet.thrift.
"""

import struct
from itertools import pairwise

BOOLEAN, INT32, INT64, INT96, FLOAT, DOUBLE, BYTE_ARRAY, FIXED = range(8)
PLAIN, PLAIN_DICTIONARY, RLE, BIT_PACKED, DELTA, DELTA_LENGTH, DELTA_BYTES = 0, 2, 3, 4, 5, 6, 7
GZIP, LZO, LEGACY_LZ4, ZSTD = 2, 3, 5, 6
OPTIONAL = {3: 1}


def varint(n):
    return bytes([n]) if n < 128 else bytes([n & 127 | 128]) + varint(n >> 7)


def zigzag(n):
    return varint(2 * n if n >= 0 else -2 * n - 1)


def thrift(value):
    """Returns the value's type and bytes in the compact protocol."""
    if isinstance(value, bool):
        return 2 - value, b""
    if isinstance(value, int):
        return 5 if -(2**31) <= value < 2**31 else 6, zigzag(value)
    if isinstance(value, bytes):
        return 8, varint(len(value)) + value
    if isinstance(value, list):
        elements = b"".join(thrift(element)[1] for element in value)
        return 9, b"\xfc" + varint(len(value)) + elements
    fields = [(number, *thrift(field)) for number, field in value.items()]
    return 12, b"".join(bytes([kind]) + zigzag(n) + data for n, kind, data in fields) + b"\0"


def ints(*values):
    return struct.pack(f"<{len(values)}i", *values)


def sized(data):
    return ints(len(data)) + data


def run(count, value):
    return varint(2 * count) + bytes([value])


def deltas(values, block=128, miniblocks=4):
    """DELTA_BINARY_PACKED, in blocks of any shape."""
    out = varint(block) + varint(miniblocks) + varint(len(values)) + zigzag(values[0])
    steps = [b - a for a, b in pairwise(values)]
    size = block // miniblocks
    for start in range(0, len(steps), block):
        part = steps[start : start + block]
        least = min(part)
        groups = [[step - least for step in part[i : i + size]] for i in range(0, len(part), size)]
        widths = [max(group).bit_length() for group in groups]
        out += zigzag(least) + bytes(widths).ljust(miniblocks, b"\xff")  # the rest mean nothing
        for group, width in zip(groups, widths, strict=True):
            bits = sum(excess << i * width for i, excess in enumerate(group))
            out += bits.to_bytes(size * width // 8, "little")
    return out


def page(kind, details, body, compress=bytes, header=None):
    stored = compress(body)
    return thrift({1: kind, 2: len(body), 3: len(stored), **details, **(header or {})})[1] + stored


def data_page(count, body, encoding=PLAIN, levels=RLE, **options):
    return page(0, {5: {1: count, 2: encoding, 3: levels, 4: RLE}}, body, **options)


def dictionary_page(count, body):
    return page(2, {7: {1: count, 2: PLAIN_DICTIONARY}}, body)


def file(rows, pages, kind=INT32, *, element=None, column=None, chunk=None, footer=None):
    """The keywords add or replace fields of SchemaElement, ColumnMetaData and so on."""
    column = {1: kind, 4: 0, 5: rows, 6: len(pages), 7: len(pages), 9: 4, **(column or {})}
    schema = [{4: b"schema", 5: 1}, {1: kind, 3: 0, 4: b"v", **(element or {})}]
    empty = {1: [{2: 0, 3: {**column, 5: 0, 9: 0}}], 2: 0, 3: 0}
    group = {1: [{2: 0, 3: column, **(chunk or {})}], 2: len(pages), 3: rows}
    metadata = thrift({1: 1, 2: schema, 3: rows, 4: [empty, group, empty], **(footer or {})})[1]
    return b"PAR1" + pages + metadata + ints(len(metadata)) + b"PAR1"
