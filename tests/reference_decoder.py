"""A slow decoder that follows docs/format.md section by section, and shares no code with the library.

It is for sound archives, and asserts what it can on the way. `seen` collects the features that it meets.
"""

import numpy as np
import zstandard
from xxhash import xxh3_64_intdigest as xxh3

import reference_prediction as prediction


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


def read_scale_list(tail, count, seen):
    step, tiers = tail.number(1), tail.number(1)
    shapes = Fields(tail.take(max(4 * tiers - 3, 0)))
    ranks = read_ranks(tail, shapes, count, tiers, seen)
    return [step * ((rank + 1) // 2 if rank % 2 else -rank // 2) for rank in ranks]


def decode_scaled(body, tail, size, seen):
    length, first, origin = tail.number(3), tail.number(3), tail.number(1)
    count = size // 2
    rows = read_scale_list(tail, (first + (count - 1) // 64 * 64) // length + 1, seen)
    columns = read_scale_list(tail, length, seen)
    seen.add("scaled columns" if any(columns) else "scaled rows alone")
    seen.add("scaled within a row" if first else "scaled from a row's start")
    elements = numbers(decode_planes(body, tail, size, seen), 2)
    for i in range(count):
        elements[i] += origin + rows[(first + i // 64 * 64) // length] + columns[(first + i) % length]
    return b"".join((element % 65536).to_bytes(2, "little") for element in elements)


def read_part(fields, size, seen):
    body, tail = (Fields(fields.take(each)) for each in [fields.number(3), fields.number(3)])
    return decode_planes(body, tail, size, seen)


def numbers(data, width):
    return [int.from_bytes(data[at : at + width], "little") for at in range(0, len(data), width)]


def base_key(name, dtype, shape, size):
    facts = dtype.to_bytes(8, "little") + size.to_bytes(8, "little")
    return xxh3(b"".join(length.to_bytes(8, "little") for length in shape), xxh3(facts, xxh3(name)))


def predict(bits, factor):
    if factor == 0x3F800000:
        return bits
    product = (bits % 2**23 + 2**23) * (factor % 2**23 + 2**23)
    carry = product >> 47
    exponent = (bits >> 23) % 256 + (factor >> 23) - 127 + carry
    is_normal = (bits >> 23) % 256 and 1 <= exponent <= 254
    return bits & 2**31 | (exponent << 23 | (product >> (23 + carry)) % 2**23 if is_normal else 0)


def decode_residuals(fields, elements, seen):
    factor, flags, length, first = map(fields.number, (4, 1, 3, 3))
    bits, position = fields.take(fields.number(3)), 0
    rows = read_part(fields, -(-(first + len(elements)) // length), seen)
    columns = read_part(fields, length, seen) if flags & 2 else bytes(length)
    kinds = [rows[(first + i) // length] for i in range(len(elements))]
    coded, fresh_count = sum(kind < 128 for kind in kinds), kinds.count(129)
    symbols = iter(read_part(fields, coded, seen) if coded else b"")
    fresh = iter(numbers(read_part(fields, 4 * fresh_count, seen), 4) if fresh_count else [])
    seen |= {f"residual flag {flag}" for flag in (1, 2) if flags & flag}
    seen |= {f"row {max(kind, 127)}" for kind in rows} | {"factor" if factor != 0x3F800000 else "no factor"}
    for i, kind in enumerate(kinds):
        if kind == 129:
            elements[i] = next(fresh)
        if kind >= 128:
            continue
        predicted, symbol = predict(elements[i], factor), next(symbols)
        offset = kind + columns[(first + i) % length] - (4 * (predicted >> 23) if flags & 1 else 0)
        level = symbol % 128 and ((symbol + offset) % 128 or offset % 128)
        assert level < 120
        width = max(level // 4 - 1, 0)
        low = int.from_bytes(bits[position // 8 :][:5], "little") >> position % 8
        position += width
        magnitude = (level - 4 * width << width) + low % 2**width
        elements[i] = (predicted + (~magnitude if symbol >> 7 else magnitude)) % 2**32
    assert -(-position // 8) == len(bits)
    return b"".join(element.to_bytes(4, "little") for element in elements)


def decode_delta(codec, fields, size, tensor_of, seen):
    return apply_delta(codec, fields, tensor_of(fields.number(8))[fields.number(8) :][:size], seen)


def apply_delta(codec, fields, base, seen):
    if codec == 6:
        return base
    if codec == 11:
        return decode_residuals(fields, numbers(base, 4), seen)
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


# By the type's number: the bits of the exponent and of the mantissa.
FLOATS = {36: (4, 3), 35: (5, 2), 1: (5, 10), 27: (8, 7), 0: (8, 23), 11: (11, 52)}


def width_of(dtype):
    return (1 + sum(FLOATS[dtype])) // 8


def widen(element, narrow, wide):
    (exponent_bits, mantissa_bits), (wide_exponent_bits, wide_mantissa_bits) = FLOATS[narrow], FLOATS[wide]
    sign, magnitude = divmod(element, 1 << exponent_bits + mantissa_bits)
    exponent, mantissa = divmod(magnitude, 1 << mantissa_bits)
    mantissa <<= wide_mantissa_bits - mantissa_bits
    one, top = 1 << wide_mantissa_bits, (1 << wide_exponent_bits) - 1
    if magnitude > {36: 126, 35: 124}.get(narrow, magnitude):
        exponent, mantissa = top, one // 2
    elif narrow != 36 and exponent == (1 << exponent_bits) - 1:
        exponent, mantissa = top, mantissa | (one // 2 if mantissa and (narrow, wide) != (27, 0) else 0)
    elif magnitude:
        significand = mantissa + (one if exponent else 0)
        exponent = max(exponent, 1) + (1 << wide_exponent_bits - 1) - (1 << exponent_bits - 1)
        while significand < one and exponent > 1:
            significand, exponent = significand * 2, exponent - 1
        exponent, mantissa = exponent if significand >= one else 0, significand % one
    return (sign << wide_exponent_bits | exponent) * one + mantissa


def borrow(terms, original, seen):
    offset, size, narrow, wide, rows = map(Fields(terms).number, (8, 8, 2, 2, 4))
    data = Fields(original[offset:]).take(size)
    seen.add("loan")
    if rows:
        seen.add("transposed")
        data = np.frombuffer(data, f"V{width_of(narrow)}").reshape(rows, -1).T.tobytes()
    if narrow != wide:
        seen.add(f"widened {narrow} to {wide}")
        elements = numbers(data, width_of(narrow))
        data = b"".join(widen(each, narrow, wide).to_bytes(width_of(wide), "little") for each in elements)
    return data


def read_loans(fields):
    """Returns (lender's path, terms) by key."""
    path = fields.take(fields.number(2))
    loans = {}
    while not fields.spent():
        terms = fields.take(24)
        loans[xxh3(terms, xxh3(path))] = path, terms
    return loans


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


def slots_of(symbols, frequencies):
    """Returns (symbol, frequency, start) for each of 256 slots. The last symbol has what the others leave."""
    assert 0 < sum(frequencies) < 256
    slots = []
    for symbol, frequency in zip(symbols, [*frequencies, 256 - sum(frequencies)], strict=True):
        slots += [(symbol, frequency, len(slots))] * frequency
    return slots


def read_rung(fields, table_count):
    levels = [*fields.take(15), 255]
    return [slots_of(levels, fields.take(15)) for _ in range(table_count)]


class ScaleModel:
    def __init__(self, fields, content_offset, seen):
        self.start = content_offset
        self.width, self.head_bits, flags, self.origin = map(fields.number, (1, 1, 1, 2))
        has_rungs, self.signs = divmod(flags, 2)
        self.length, self.first_column, rows = map(fields.number, (3, 3, 3))
        assert flags < 4 and self.first_column < self.length
        self.rows, self.columns = read_part(fields, rows, seen), read_part(fields, self.length, seen)
        self.leans = read_part(fields, self.length, seen) if self.signs else bytes(self.length)
        if has_rungs:
            self.odds = fields.take(16 * self.signs)
            self.rungs = [read_rung(fields, 1 if i else 4) for i in range(fields.number(1))]
        else:
            self.tables = [[read_table(fields) for _ in range(4 if self.signs else 1)] for _ in range(4)]
        assert fields.spent()
        seen.add(("ladder, " if has_rungs else "") + ("coded signs" if self.signs else "raw signs"))

    def context(self, content_offset, i):
        """The sum of the scales, and the lean, of a chunk's element."""
        row, column = divmod(self.first_column + (content_offset - self.start) // self.width + i, self.length)
        return self.rows[row] + self.columns[column], self.leans[column]

    def decode(self, fields, size, content_offset, seen):
        rests = numbers(read_part(fields, size, seen), self.width)
        escapes = Fields(fields.take(2 * fields.number(3)))
        states = [fields.number(4) for _ in range(32)]
        low_bits = 8 * self.width - 1 - self.head_bits
        out = bytearray()
        for i, rest in enumerate(rests):
            (scale, lean), state = self.context(content_offset, i), states[i % 32]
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


def take_pairs(fields, states, tables):
    """Returns a symbol for each table."""
    symbols = [0] * len(tables)
    for pair in range(len(tables) // 2):
        state, slots = divmod(states[pair % len(states)], 65536)
        for i, slot in (2 * pair + 1, slots >> 8), (2 * pair, slots & 255):
            symbols[i], frequency, start = tables[i][slot]
            state = state * frequency + slot - start
        states[pair % len(states)] = state << 16 | fields.number(2) if state < 65536 else state
    return symbols


def read_ladder_states(fields):
    lows, states, position = numbers(fields.take(256), 2), [], 0
    bits = int.from_bytes(fields.data[fields.at :][:304], "little")
    for low in lows:
        length = bits >> position & 15
        states.append((1 << length | bits >> position + 4 & (1 << length) - 1) << 16 | low)
        position += 4 + length
    fields.take(-(-position // 8))
    return states


def read_levels_and_signs(model, fields, contexts):
    """Also returns what is left in the states."""
    counts = [fields.number(3) for _ in model.rungs]
    escapes = iter(fields.take(counts[-1]))
    states = read_ladder_states(fields)

    def take_levels(tables):
        return [next(escapes) if level == 255 else level for level in take_pairs(fields, states, tables)]

    for rung, count in reversed(list(zip(model.rungs[1:], counts, strict=False))):
        levels = take_levels(rung * count)
        assert len(list(escapes)) <= 1
        escapes = iter(levels)
    levels, signs = [], []
    sign_tables = [slots_of((0, 1), [odds]) for odds in model.odds]
    for first in range(0, len(contexts), 4096):
        block = contexts[first : first + 4096]
        levels += take_levels([model.rungs[0][scale % 4] for scale, _ in block])
        if model.signs:
            grades = (
                (max(level - scale % 4, 0) + lean + 1) // 2 - 112
                for level, (scale, lean) in zip(levels[first:], block, strict=True)
            )
            symbols = take_pairs(fields, states, [sign_tables[min(max(grade, 0), 15)] for grade in grades])
            signs += [symbol ^ lean % 2 for symbol, (_, lean) in zip(symbols, block, strict=True)]
    assert len(list(escapes)) <= 1
    assert all(state >> 16 == 1 for state in states)
    return levels, signs, b"".join((state % 65536).to_bytes(2, "little") for state in states)


def read_stripes(data, count, bits):
    words, values = numbers(data, 2), []
    assert len(data) == 256 * -(-count // 128 * bits // 16)
    strings = ["".join(f"{word:016b}" for word in words[lane::128]) for lane in range(128)]
    for i in range(count):
        values.append(int("0" + strings[i % 128][i // 128 * bits : (i // 128 + 1) * bits], 2))
    return values


def decode_ladder(model, body, fields, size, content_offset, seen):
    width, low_bits = model.width, 8 * model.width - 1 - model.head_bits
    held = 256 if (width, low_bits, model.signs) == (1, 0, 1) else 0
    count = (size - held) // width // 256 * 256
    dropped = fields.number(1)
    rests = numbers(read_part(fields, count * width, seen), width) if dropped == 255 else []
    last_elements = fields.take(size - held - count * width)
    patches = [(fields.number(3), fields.number(width)) for _ in range(fields.number(3))]
    contexts = [model.context(content_offset, i) for i in range(count)]
    levels, signs, left = read_levels_and_signs(model, fields, contexts)
    if dropped != 255:
        kept = low_bits - dropped
        bits = kept + 1 - model.signs
        for value in read_stripes(body + left if bits else body, count, bits):
            rests.append(value >> kept << 8 * width - 1 | value % (1 << kept) << dropped)
    if not held and (dropped == 255 or not bits):
        assert not body and not any(left)
    features = {"rests in a part": dropped == 255, "dropped bits": 0 < dropped < 255, "patches": patches}
    features |= {"held elements": held, "last elements": last_elements, "zero level": 0 in levels}
    seen |= {name for name, is_there in features.items() if is_there}
    for i, (level, (scale, _)) in enumerate(zip(levels, contexts, strict=True)):
        head = level and (level + scale % 256 // 4 * 4 + model.origin) % (1 << model.head_bits)
        rests[i] |= head << low_bits | (signs[i] << 8 * width - 1 if model.signs else 0)
    for i, patch in patches:
        rests[i] ^= patch
    return b"".join(element.to_bytes(width, "little") for element in rests) + last_elements + left[:held]


# By number: name, bytes, codes, sub-block, codes' layers, scale at, minimum at, sub-scales' layers, Z.
BLOCK_TYPES = [
    ("Q4_0", 18, 32, 32, [(2, 4, 16)], 0, None, [], 0),
    ("Q4_1", 20, 32, 32, [(4, 4, 16)], 0, 2, [], 0),
    ("Q5_0", 22, 32, 32, [(6, 4, 16), (2, 1, 1)], 0, None, [], 0),
    ("Q5_1", 24, 32, 32, [(8, 4, 16), (4, 1, 1)], 0, 2, [], 0),
    ("Q8_0", 34, 32, 32, [(2, 8, 32)], 0, None, [], 0),
    ("Q2_K", 84, 256, 16, [(16, 2, 32)], 80, 82, [(0, 4, 16)], 0),
    ("Q3_K", 110, 256, 16, [(32, 2, 32), (0, 1, 32)], 108, None, [(96, 4, 8), (104, 2, 4)], 32),
    ("Q4_K", 144, 256, 32, [(16, 4, 32)], 0, 2, "six bits", 0),
    ("Q5_K", 176, 256, 32, [(48, 4, 32), (16, 1, 32)], 0, 2, "six bits", 0),
    ("Q6_K", 210, 256, 16, [(0, 4, 64), (128, 2, 32)], 208, None, [(192, 8, 16)], 0),
    ("IQ4_NL", 18, 32, 32, [(2, 4, 16)], 0, None, [], 0),
    ("IQ4_XS", 136, 256, 32, [(8, 4, 16)], 0, None, [(4, 4, 1), (2, 2, 1)], 32),
    ("MXFP4", 17, 32, 32, [(1, 4, 16)], None, None, [(0, 8, 1)], 0),
    ("nibbles", 16, 32, 32, [(0, 4, 16)], None, None, [], 0),
]


def place_in_layer(layer, i):
    offset, bits, run = layer
    return offset + run * (i // (run * 8 // bits)) + i % run, bits * (i // run % (8 // bits))


def read_layer(data, layer, count):
    places = (place_in_layer(layer, i) for i in range(count))
    return [data[byte] >> shift & (1 << layer[1]) - 1 for byte, shift in places]


def write_layers(block, layers, values):
    for i, value in enumerate(values):
        below = 0
        for layer in layers:
            byte, shift = place_in_layer(layer, i)
            block[byte] |= (value >> below) % (1 << layer[1]) << shift
            below += layer[1]


def write_six_bits(block, values):
    for j in range(4):
        for half in range(2):
            first, second = values[8 * half + j] % 64, values[8 * half + j + 4] % 64
            block[4 + 4 * half + j] = first | second >> 4 << 6
            block[12 + j] |= second % 16 << 4 * half


def block_of(number, scale, minimum, sub_values, codes):
    """`sub_values` are the sub-scales, and then the sub-minimums."""
    _, size, _, _, layers, scale_at, minimum_at, sub_layers, _ = BLOCK_TYPES[number]
    block = bytearray(size)
    write_layers(block, layers, codes)
    if sub_layers == "six bits":
        write_six_bits(block, sub_values)
    else:
        write_layers(block, sub_layers, sub_values)
    for at, half in (scale_at, scale), (minimum_at, minimum):
        if at is not None:
            block[at : at + 2] = half.to_bytes(2, "little")
    return bytes(block)


def read_halves(fields, count, seen):
    endings = read_layer(fields.take(64), (0, 2, 1), 256)
    stored = numbers(read_part(fields, 2 * count, seen), 2)
    return [v & 0xFC00 | v % 256 << 2 | v // 256 % 4 ^ endings[v % 256] for v in stored]


def log_of(half, factor):
    exponent, mantissa = half >> 10 & 31, half & 1023
    product = 1 + factor * (mantissa + (1024 if exponent else 0))
    power = product.bit_length() - 1
    return 128 * (max(exponent, 1) + power - 1) + (128 * product >> power)


def level_of(scale, minimum, sub_scale, sub_minimum, zero):
    if scale is None:
        return sub_scale or 0
    level = log_of(scale, 1 if sub_scale is None else abs((sub_scale - zero + 128) % 256 - 128))
    if minimum is None:
        return level // 32
    return (log_of(minimum, 1 if sub_minimum is None else sub_minimum) - level + 10240) // 16 % 256


def read_nibble_table(fields):
    """Returns (symbol, frequency, start) for each slot."""
    slots = []
    for symbol, frequency in enumerate(fields.take(16)):
        slots += [(symbol, frequency, len(slots))] * frequency
    assert (len(slots), slots[-1][0]) == (256, 15)
    return slots


def read_symbols(fields, tables, sub_length, has_peaks):
    """`tables` has one for each sub-block."""
    lows, highs = numbers(fields.take(128), 2), numbers(fields.take(128), 2)
    states = [high << 16 | low for low, high in zip(lows, highs, strict=True)]
    skipped = [(0, 256, 0)] * 256
    chosen = [skipped if has_peaks and i == 0 else table for table in tables for i in range(sub_length)]
    symbols = take_pairs(fields, states, chosen)
    assert states == [65536] * 64
    return symbols


def decode_blocks(fields, size, seen):
    number, has_peaks, origin, table_count = fields.take(4)
    name, block_size, length, sub_length, layers, scale_at, minimum_at, sub_layers, zero = BLOCK_TYPES[number]
    seen.update([name, "peaks" if has_peaks else "no peaks"])
    count, subs = size // block_size, length // sub_length
    tables = [read_nibble_table(fields) for _ in range(table_count)]
    scales, minimums = (
        [None] * count if at is None else read_halves(fields, count, seen) for at in (scale_at, minimum_at)
    )
    sub_scales, sub_minimums = (
        list(read_part(fields, count * subs, seen)) if is_there else [None] * (count * subs)
        for is_there in (sub_layers, sub_layers and minimum_at is not None)
    )
    code_count = -(-count * length // 256) * 256
    low_count = max(sum(bits for _, bits, _ in layers) - 4, 0)
    low_bytes = fields.take(code_count * low_count // 8)
    low_bits = read_layer(low_bytes, (0, low_count, 32), code_count) if low_count else [0] * code_count
    peaks = read_part(fields, 2 * count * subs, seen) if has_peaks else b""

    chosen = [tables[0]] * (code_count // sub_length)
    for i in range(count * subs):
        level = level_of(scales[i // subs], minimums[i // subs], sub_scales[i], sub_minimums[i], zero)
        chosen[i] = tables[min(max(level - origin, 0), table_count - 1)]
    symbols = read_symbols(fields, chosen, sub_length, has_peaks)
    codes = [symbol << low_count | low for symbol, low in zip(symbols, low_bits, strict=True)]
    for sub, (peak, upper) in enumerate(zip(peaks[::2], peaks[1::2], strict=True)):
        first = sub * sub_length
        place = first + (upper << low_count | low_bits[first]) % sub_length
        codes[first] = codes[place]
        codes[place] = peak

    blocks = []
    for i in range(count):
        own = sub_scales[i * subs : (i + 1) * subs] + sub_minimums[i * subs : (i + 1) * subs]
        sub_values = [value for value in own if value is not None]
        blocks.append(
            block_of(number, scales[i], minimums[i], sub_values, codes[i * length : (i + 1) * length])
        )
    return b"".join(blocks)


def predicted_blocks(number, values, read):
    length = BLOCK_TYPES[number][2]
    count = len(values) // length
    scales, minimums, *sub_values, codes = (
        None if each is None else each.reshape(count, -1).tolist()
        for each in prediction.predict_blocks(values, BLOCK_TYPES[number], read)
    )
    return b"".join(
        block_of(
            number,
            scales[i][0],
            minimums and minimums[i][0],
            [value for each in sub_values if each for value in each[i]],
            codes[i],
        )
        for i in range(count)
    )


def decode_narrowed(fields, size, tensor_of, seen):
    tensor, first, wide, order = tensor_of(fields.number(8)), *map(fields.number, (8, 2, 1))
    head_rows, form = fields.number(2 if order else 0), fields.number(1)
    row_length = fields.number(3 if order or form == 2 else 0)
    number = fields.number(2 if form else 1)
    seen.update([f"wide {wide}", f"order {order}", f"form {form}", f"narrow {number}"])
    _, block_size, length, *_ = BLOCK_TYPES[0 if form else number]
    count = 8 * size // prediction.SMALL_FLOATS[number][0] if form else size // block_size * length
    values = prediction.wide_values(tensor, wide)[
        prediction.wide_places(first, count, order, head_rows, row_length)
    ]

    def read(length, width):
        return np.array(numbers(read_part(fields, int(length) * width, seen), width))

    if form:
        quotient, global_scale = fields.number(2), np.frombuffer(fields.take(4), "<f4")[0]
        seen.add(f"quotient {quotient}")
        scales = np.float32(1)
        if form == 2:
            tile = fields.number(3), fields.number(3)
            scales = prediction.tile_scales(np.arange(first, first + count), row_length, *tile, read)
        elif form > 2:
            scales = prediction.group_scales(values, form, number, global_scale, read)
        predicted = prediction.predict_elements(values, scales, global_scale, quotient, number)
    else:
        predicted = predicted_blocks(number, values, read)
    codec = fields.number(1)
    assert codec in (6, 7, 8)
    return apply_delta(codec, fields, predicted, seen)


def decode_columns(fields, size, seen):
    sizes = fields.take(fields.number(1))
    count = size // sum(sizes)
    columns = [Fields(read_part(fields, count * each, seen)) for each in sizes]
    return b"".join(
        column.take(each) for _ in range(count) for column, each in zip(columns, sizes, strict=True)
    )


def decode_chunk(codec, body, tail, size, seen):
    if codec in (0, 1):
        return body * (size // len(body))
    if codec == 2:
        return zstandard.decompress(tail, size)
    return {3: decode_planes, 13: decode_scaled}[codec](Fields(body), Fields(tail), size, seen)


def record_check(header, tail, content_offset):
    return xxh3(tail, xxh3(header[:8] + bytes(4) + header[12:], content_offset)) % 2**32


def decode(data, seen, bases=None, folder=None):
    """Returns the original, and (type, flags, shape) if the archive holds one tensor.

    `bases` are by key, and `folder` is the top of a shared one, or holds the linked bases' folder.
    Hansa lends to itself only backwards.
    """
    archive = Fields(data)
    start = Fields(archive.take(12))
    assert (start.take(8), start.number(2)) == (b"\x89HANSA\r\n", 1)
    chunk_size = 1 << start.number(2)
    assert archive.number(4) == xxh3(start.data) % 2**32
    original, tensor, index, index_hash = b"", None, b"", 0
    model, kept, loans, own_path = None, {}, {}, None

    def tensor_of(key):
        if key not in loans:
            return bases[key]
        path, terms = loans[key]
        if path == own_path:
            seen.add("own loan")
            return borrow(terms, original, seen)
        if path.startswith(b".hansa-bases/"):
            seen.add("linked base")
        return borrow(terms, decode((folder / path.decode()).read_bytes(), seen, bases, folder)[0], seen)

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
        elif kind == 130:
            loans |= read_loans(Fields(tail))
        elif kind == 193:
            fields = Fields(tail)
            own_path = fields.take(fields.number(2))
            seen.add(f"depth {fields.number(1)}")
        elif kind < 192:
            seen.add(f"codec {kind}")
            fields = Fields(tail)
            if kind < 4 or kind == 13:
                content = decode_chunk(kind, body, fields.take(tail_size), size, seen)
            elif kind == 4:
                content = model.decode(fields, size, len(original), seen)
            elif kind == 12:
                content = decode_ladder(model, body, fields, size, len(original), seen)
            elif kind == 14:
                content = decode_narrowed(fields, size, tensor_of, seen)
            elif kind in (9, 10):
                content = (decode_blocks if kind == 9 else decode_columns)(fields, size, seen)
            else:
                content = (
                    kept[fields.number(8)] if kind == 5 else decode_delta(kind, fields, size, tensor_of, seen)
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
