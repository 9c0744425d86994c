"""A slow decoder that follows docs/format.md section by section, and shares no code with the library.

It is for sound archives, and asserts what it can on the way. `seen` collects the features that it meets.
"""

import zstandard
from xxhash import xxh3_64_intdigest as xxh3


class Fields:
    def __init__(self, data):
        self.data, self.at = bytes(data), 0

    def take(self, size):
        self.at += size
        assert self.at <= len(self.data)
        return self.data[self.at - size : self.at]

    def number(self, size):
        return int.from_bytes(self.take(size), "little")

    def spent(self):
        return self.at == len(self.data)


def read_ranking(tail):
    symbols = list(tail.take(tail.number(1) + 1))
    falling = ((symbols[-1] - step) % 256 for step in range(1, 256))
    return symbols + [symbol for symbol in falling if symbol not in symbols]


def read_digits(body, count, bits):
    digits = []
    while len(digits) < count:
        lanes = min(32, (count - len(digits) + 7) // 8)
        rows = body.take(bits * lanes)
        values = [int.from_bytes(rows[lane::lanes], "little") for lane in range(lanes)]
        digits += [value >> slot * bits & (1 << bits) - 1 for slot in range(8) for value in values]
    assert not any(digits[count:])
    return digits[:count]


def read_ranks(body, tail, count, tiers, seen):
    if tiers == 0:
        seen.add("no tiers")
        return [0] * count
    escape_bits, bits = divmod(tail.number(1), 16)
    digits = read_digits(body, count, bits)
    if tiers == 1:
        return digits
    seen.add("escape bits" if escape_bits else "single escape")
    rest = iter(read_ranks(body, tail, tail.number(3), tiers - 1, seen))
    stop = (1 << bits) - (1 << escape_bits)
    ranks = [digit if digit < stop else (digit + (next(rest) << escape_bits)) % 256 for digit in digits]
    assert next(rest, None) is None
    return ranks


def decode_planes(body, tail, size, seen):
    width, rotation = tail.number(1), tail.number(1)
    count = size // width
    planes, cascades = {}, {}
    for _ in range(width):
        index, mode = divmod(tail.number(1), 16)
        seen.add(f"mode {mode}")
        if mode == 0:
            planes[index] = body.take(count)
        elif mode == 1:
            planes[index] = tail.take(1) * count
        elif mode == 4:
            planes[index] = zstandard.decompress(tail.take(tail.number(3)), count)
        else:
            rankings = [read_ranking(tail) for _ in range({2: 1, 3: 2}[mode])]
            cascades[index] = rankings, read_ranks(body, tail, count, tail.number(1), seen)
    assert body.spent()
    assert tail.spent()
    for index, (rankings, ranks) in sorted(cascades.items()):
        below = planes[index - 1] if len(rankings) == 2 else bytes(count)
        planes[index] = bytes(
            rankings[context >> 7][rank] for context, rank in zip(below, ranks, strict=True)
        )
    out = bytearray(size)
    for index in range(width):
        out[index::width] = planes[index]
    for at in range(width - 2, size, width) if rotation else ():
        top = int.from_bytes(out[at : at + 2], "little")
        out[at : at + 2] = ((top >> rotation | top << 16 - rotation) & 0xFFFF).to_bytes(2, "little")
    return bytes(out)


def decode_chunk(codec, body, tail, size, seen):
    seen.add(f"codec {codec}")
    if codec in (0, 1):
        return body * (size // len(body))
    if codec == 2:
        return zstandard.decompress(tail, size)
    assert codec == 3
    return decode_planes(Fields(body), Fields(tail), size, seen)


def record_check(header, tail, content_offset):
    return xxh3(tail, xxh3(header[:8] + bytes(4) + header[12:], content_offset)) % 2**32


def decode(data, seen):
    """Returns the original, and (type, flags, shape) if the archive holds one tensor."""
    archive = Fields(data)
    start = Fields(archive.take(12))
    assert (start.take(8), start.number(2)) == (b"\x89HANSA\r\n", 1)
    chunk_size = 1 << start.number(2)
    assert archive.number(4) == xxh3(start.data) % 2**32
    original, tensor, index, index_hash = b"", None, b"", 0
    while True:
        header = Fields(archive.take(24))
        kind, size, flags, payload_size, check, tail_size, digest = map(header.number, (1, 3, 1, 3, 4, 4, 8))
        body, tail = archive.take(payload_size - tail_size), archive.take(tail_size)
        assert (check, flags) == (record_check(header.data, tail, len(original)), 0)
        if kind == 255:
            break
        index += header.data[:12]
        index_hash = xxh3(header.data[:12], index_hash)
        if kind == 128:
            fields = Fields(tail)
            tensor = fields.number(2), fields.number(1), [fields.number(8) for _ in range(fields.number(1))]
        elif kind < 192:
            content = decode_chunk(kind, body, tail, size, seen)
            assert (len(content), xxh3(content)) == (size, digest)
            assert size <= chunk_size
            original += content
    assert (digest, archive.take(len(index))) == (index_hash, index)
    assert (archive.number(8), archive.number(8), archive.take(8)) == (
        len(index) // 12,
        index_hash,
        b"HANSAEND",
    )
    assert archive.spent()
    return original, tensor
