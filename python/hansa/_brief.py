"""Values and text, cut to a length that suits a message."""

import reprlib

_LONGEST_VALUE = 200


def cut(text: str, longest: int) -> str:
    """The middle goes: the start says what it is, and the end often holds the cause or the file's name."""
    kept = (longest - len("...")) // 2
    return text if len(text) <= longest else f"{text[:kept]}...{text[-kept:]}"


class _Brief(reprlib.Repr):
    """Never spells out more of a large value than it shows."""

    def __init__(self) -> None:
        super().__init__()
        self.maxlevel = 3
        self.maxstring = self.maxother = _LONGEST_VALUE

    def repr_bytes(self, value: bytes | bytearray, level: int) -> str:
        return repr(value) if len(value) <= 32 else f"<{len(value)} bytes>"

    repr_bytearray = repr_bytes

    def repr_int(self, x: int, level: int) -> str:
        # Python raises rather than print more than 4,300 digits.
        return repr(x) if x.bit_length() <= 128 else f"<an integer of {x.bit_length()} bits>"


_brief = _Brief()


def shown(value: object) -> str:
    """As repr(), for whatever a caller or a file has given."""
    return cut(
        repr(value) if type(value) is str and len(value) <= 4096 else _brief.repr(value), _LONGEST_VALUE
    )
