"""A slow reader that follows docs/sync-format.md, and shares no code with the library."""

import math

import zstandard
from xxhash import xxh3_64_intdigest as xxh3

import hansa
from reference_decoder import Fields, decode_chunk, numbers, read_part

SPAN, PIECE = 256 << 10, 2 << 20


def tensor_hash(data):
    spans = range(0, len(data), SPAN)
    return sum(xxh3(xxh3(data[at : at + SPAN]).to_bytes(8, "little"), at) for at in spans) % 2**64


def read_spans(fields, size, seen):
    for at in range(0, size, SPAN):
        codec, whole, tail, stated = map(fields.number, (1, 3, 3, 8))
        span = decode_chunk(codec, fields.take(whole - tail), fields.take(tail), min(SPAN, size - at), seen)
        assert xxh3(span) == stated
        seen.add(f"codec {codec}")
        yield span


def read_places(fields, count):
    low_bits = fields.number(1)
    highs = "".join(f"{byte:08b}"[::-1] for byte in fields.take(fields.number(3))).split("1")[:-1]
    lows, place = fields.number(-(-count * low_bits // 8)), -1
    assert len(highs) == count
    for zeros in highs:
        lows, low = divmod(lows, 2**low_bits)
        place += len(zeros) * 2**low_bits + low + 1
        yield place


def patched(fields, old, count, width, kind, seen):
    new, places = bytearray(old), list(read_places(fields, count))
    for place, value in zip(places, numbers(read_part(fields, count * width, seen), width), strict=True):
        element = slice(place * width, (place + 1) * width)
        if kind == 2:
            step = 256**width // 2 if value == 1 else -(value >> 1) if value & 1 else value >> 1
            value = (int.from_bytes(old[element], "little") + step) % 256**width
        new[element] = value.to_bytes(width, "little")
    return bytes(new)


def read_pieces(fields, old, size, width, kind, seen):
    for at in range(0, size, PIECE):
        count = fields.number(3)
        payload = Fields(fields.take(fields.number(3) if count else 0))
        if kind == 0:
            yield from read_spans(payload, min(PIECE, size - at), seen)
        else:
            piece = old[at : at + PIECE]
            yield patched(payload, piece, count, width, kind, seen) if count else piece
        assert payload.spent()


def apply(message, before, seen):
    """From each name's bytes before the message to those after it."""
    fields = Fields(message[:-8])
    assert fields.take(8) == b"\x89HANSAUP"
    assert xxh3(message[:-8]) == int.from_bytes(message[-8:], "little")
    size, version, kind, count = map(fields.number, (8, 2, 2, 4))
    assert (size, version) == (len(message), 1)
    seen.add(f"kind {kind}")
    _, _, _, *checksums, _, table_size, stored_size = map(fields.number, (8,) * 6 + (4, 4))
    table = Fields(zstandard.decompress(fields.take(stored_size), table_size))
    after = {}
    for _ in range(count):
        start = table.at
        name = table.take(table.number(2)).decode()
        width = hansa.dtype(table.number(2)).bits // 8
        size = width * math.prod(table.number(8) for _ in range(table.number(1)))
        label = table.data[start : table.at]
        if distance := table.number(4):
            seen.add("original")
            after[name] = list(after.values())[-distance]
        else:
            assert kind == 0 or table.number(4) == tensor_hash(before[name]) % 2**32
            after[name] = b"".join(read_pieces(fields, before.get(name), size, width, kind, seen))
        checksums[0] -= kind and xxh3(label, tensor_hash(before[name]))
        checksums[1] -= xxh3(label, tensor_hash(after[name]))
    assert table.spent() and fields.spent()
    assert [each % 2**64 for each in checksums] == [0, 0]
    return after
