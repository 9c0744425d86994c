"""Each table is compared as text with the digest of the one that CANN's own code gives."""

import hashlib

import pytest

import hansa
from hansa import cann


def digest(rows):
    return hashlib.sha256("".join("\t".join(map(str, row)) + "\n" for row in rows).encode()).hexdigest()[:16]


def nbytes(dtype, count):
    try:
        return dtype.nbytes(count)
    except hansa.ArgumentError:
        return -1


def largest_count(dtype):
    low, high = -1, 1 << 63
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if nbytes(dtype, middle) >= 0 else (low, middle)
    return low if low >= 0 else "-"


def test_the_types():
    rows = [
        [
            t.code,
            t.cann_name,
            t.serial_name,
            t.size_code,
            t.bits or "-",
            *(nbytes(t, n) for n in (1, 9, 10)),
            largest_count(t),
        ]
        for t in cann.DTYPES
    ]
    assert rows[26] == [27, "BF16", "DT_BFLOAT16", 2, 16, 2, 18, 20, 2**62 - 1]
    assert digest(rows) == "e00d2b6c4b8c1ad6"
    assert cann.STRING_HEAD.itemsize == hansa.dtype("DT_STRING").nbytes(1)


def test_the_formats():
    formats = [*cann.FORMATS, cann.tensor_format("END"), cann.tensor_format("FORMAT_MAX")]
    assert len(cann.FORMATS) == 55
    assert digest([f.code, f.name, f.cann_name, f.serial_name, f.kind] for f in formats) == "b6d1ca8ad099700b"
    assert all(cann.tensor_format(each.name.lower()) == each for each in formats)


def test_format_fields():
    assert int(cann.make_format("FRACTAL_Z", 8)) == 0x804 == cann.tensor_format("FRACTAL_Z:8").code
    assert int(cann.make_format(255, 65535)) == 0xFFFFFF
    assert int(cann.make_format(2**64 + 3, 0x10028, 0x15)) == 0x05002803
    assert cann.tensor_format(2) == "ND" != cann.make_format("ND", 1)
    full = cann.tensor_format(0xF5002803)
    assert (full.primary, full.sub_format, full.c0_field, full.c0) == (3, 40, 5, 16)
    assert (full.name, full.cann_name, full.serial_name) == ("NC1HWC0", "UNKNOWN", "NC1HWC0:40")
    assert int(full.with_c0_field(6)) == 0x06002803
    assert (cann.tensor_format("ND").c0, cann.tensor_format(100).name) == (-1, None)
    for name in "NCWH", "UNKNOWN", "FRACTAL_Z:", "FRACTAL_Z:65536", 1 << 32, None:
        with pytest.raises(hansa.ArgumentError):
            cann.tensor_format(name)


def test_the_groups():
    rows = [
        [name, len(group), f"{group.mask:#013x}", ",".join(member.cann_name for member in group)]
        for name, group in cann.TYPE_GROUPS.items()
    ]
    assert digest(rows) == "cad7fe42b6d95848"
    assert "bf16" in cann.TYPE_GROUPS["FLOAT"]
    assert 5 not in cann.TYPE_GROUPS["ALL"]
    assert "bf16" not in cann.TYPE_GROUPS["FloatingDataType"]
    assert cann.TypeSet("int32") == cann.TypeSet([3, "DT_INT32"]) != cann.TypeSet("int32", is_list=True)


def test_promotion():
    ordinary = cann.TYPE_GROUPS["OrdinaryType"]
    assert (
        digest([a.cann_name, b.cann_name, hansa.promote(a, b).cann_name] for a in ordinary for b in ordinary)
        == "56739c10cc8fc1f8"
    )
    assert hansa.promote("hifloat8", "hifloat8") == "hifloat8"
    assert hansa.promote("hifloat8", "float32") == "undefined"
    assert hansa.promote("int8", "uint8", "bool", "bf16") == "bfloat16"


def test_promotion_by_name():
    rule = cann.Promote("x", None)
    assert rule.evaluate({"x": "fp16", "": "bf16"}) == "float32"
    assert rule.evaluate({"x": ["int8", "fp16"], "": ["uint8", "int64"]}) == ["int16", "float16"]
    for bad, operands, words in [
        (rule, {"x": "fp16"}, "called ''"),
        (rule, {"x": ["fp16"], "": []}, "equally long"),
        (rule, {"x": ["fp16"], None: "fp16"}, "single types"),
        (rule, None, "must map"),
        (cann.Promote("x"), {"x": "fp16"}, "two or more"),
    ]:
        with pytest.raises(hansa.ArgumentError, match=words):
            bad.evaluate(operands)
