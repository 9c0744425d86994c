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


def read_part(fields, size, seen):
    body, tail = (Fields(fields.take(each)) for each in [fields.number(3), fields.number(3)])
    return decode_planes(body, tail, size, seen)


def numbers(data, width):
    return [int.from_bytes(data[at : at + width], "little") for at in range(0, len(data), width)]


def base_key(name, dtype, shape, size):
    facts = dtype.to_bytes(8, "little") + size.to_bytes(8, "little")
    return xxh3(b"".join(length.to_bytes(8, "little") for length in shape), xxh3(facts, xxh3(name)))


def decode_delta(codec, fields, size, bases, seen):
    base = bases[fields.number(8)][fields.number(8) :][:size]
    if codec == 6:
        return base
    width = fields.number(1)
    elements = numbers(base, width)
    places = range(len(elements))
    if codec == 7:
        places, passed = [], 0
        for gap in read_part(fields, fields.number(3), seen):
            passed += gap
            if gap < 255:
                places.append(passed)
                passed += 1
    for place, step in zip(places, numbers(read_part(fields, len(places) * width, seen), width), strict=True):
        elements[place] += 256**width // 2 if step == 1 else -(step >> 1) if step & 1 else step >> 1
    return b"".join((element % 256**width).to_bytes(width, "little") for element in elements)


def read_table(fields):
    """Returns (symbol, frequency, start) for each slot."""
    frequencies = []
    while len(frequencies) < 256:
        first = fields.number(1)
        frequencies.append(first if first < 128 else (first - 128) * 256 + fields.number(1))
        frequencies += [0] * (fields.number(1) if first == 0 else 0)
    slots = []
    for symbol, frequency in enumerate(frequencies):
        slots += [(symbol, frequency, len(slots))] * frequency
    assert (len(frequencies), len(slots)) == (256, 4096)
    return slots


class ScaleModel:
    def __init__(self, fields, content_offset, seen):
        self.start = content_offset
        self.width, self.head_bits, self.signs, self.origin = map(fields.number, (1, 1, 1, 2))
        self.length, self.first_column, rows = map(fields.number, (3, 3, 3))
        self.rows, self.columns = read_part(fields, rows, seen), read_part(fields, self.length, seen)
        self.leans = read_part(fields, self.length, seen) if self.signs else bytes(self.length)
        self.tables = [[read_table(fields) for _ in range(4 if self.signs else 1)] for _ in range(4)]
        assert fields.spent()
        seen.add("coded signs" if self.signs else "raw signs")

    def decode(self, fields, size, content_offset, seen):
        rests = numbers(read_part(fields, size, seen), self.width)
        escapes = Fields(fields.take(2 * fields.number(3)))
        states = [fields.number(4) for _ in range(32)]
        low_bits = 8 * self.width - 1 - self.head_bits
        out = bytearray()
        for i, rest in enumerate(rests):
            row, column = divmod(
                self.first_column + (content_offset - self.start) // self.width + i, self.length
            )
            scale, lean, state = self.rows[row] + self.columns[column], self.leans[column], states[i % 32]
            symbol, frequency, start = self.tables[scale % 4][lean % 4][state % 4096]
            state = frequency * (state >> 12) + state % 4096 - start
            states[i % 32] = state << 16 | fields.number(2) if state < 1 << 15 else state
            level = symbol % 128
            seen.add(f"level {min(level, 2)}")
            head = (
                escapes.number(2) if level == 0 else 0 if level == 1 else level + scale // 4 * 4 - self.origin
            )
            sign = symbol >> 7 ^ lean >> 2 if self.signs else rest >> low_bits & 1
            element = (sign << self.head_bits | head % (1 << self.head_bits)) << low_bits | rest % (
                1 << low_bits
            )
            out += element.to_bytes(self.width, "little")
        assert states == [1 << 15] * 32
        assert escapes.spent()
        return bytes(out)


def decode_chunk(codec, body, tail, size, seen):
    if codec in (0, 1):
        return body * (size // len(body))
    if codec == 2:
        return zstandard.decompress(tail, size)
    assert codec == 3
    return decode_planes(Fields(body), Fields(tail), size, seen)


def record_check(header, tail, content_offset):
    return xxh3(tail, xxh3(header[:8] + bytes(4) + header[12:], content_offset)) % 2**32


def decode(data, seen, bases=None):
    """Returns the original, and (type, flags, shape) if the archive holds one tensor. `bases` are by key."""
    archive = Fields(data)
    start = Fields(archive.take(12))
    assert (start.take(8), start.number(2)) == (b"\x89HANSA\r\n", 1)
    chunk_size = 1 << start.number(2)
    assert archive.number(4) == xxh3(start.data) % 2**32
    original, tensor, index, index_hash = b"", None, b"", 0
    model, kept = None, {}
    while True:
        header = Fields(archive.take(24))
        kind, size, flags, payload_size, check, tail_size, digest = map(header.number, (1, 3, 1, 3, 4, 4, 8))
        body, tail = archive.take(payload_size - tail_size), archive.take(tail_size)
        assert check == record_check(header.data, tail, len(original))
        assert flags in (0, 1)
        if kind == 255:
            break
        index += header.data[:12]
        index_hash = xxh3(header.data[:12], index_hash)
        if kind == 128:
            fields = Fields(tail)
            tensor = fields.number(2), fields.number(1), [fields.number(8) for _ in range(fields.number(1))]
        elif kind == 129:
            model = ScaleModel(Fields(tail), len(original), seen)
        elif kind < 192:
            seen.add(f"codec {kind}")
            fields = Fields(tail)
            if kind < 4:
                content = decode_chunk(kind, body, fields.take(tail_size), size, seen)
            elif kind == 4:
                content = model.decode(fields, size, len(original), seen)
            else:
                content = (
                    kept[fields.number(8)] if kind == 5 else decode_delta(kind, fields, size, bases, seen)
                )
            assert fields.spent()
            if flags:
                kept[len(original)] = content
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
