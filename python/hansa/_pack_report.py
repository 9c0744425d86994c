"""What `pack_model` did."""

import warnings
from collections import Counter
from dataclasses import dataclass, field

from hansa._brief import shown

BEING_TRAINED = "it is being trained"
NOT_A_LAYER = "it is not the weight of a linear layer or an embedding"


@dataclass(repr=False)
class PackReport:
    """`skipped` maps each matrix that stayed as it was to the reason. The sizes count tied tensors once."""

    __module__ = "hansa.torch"

    packed: list[str] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    plain_bytes: int = 0
    packed_bytes: int = 0
    other_bytes: int = 0

    def _reasons(self) -> list[str]:
        firsts = {reason: name for name, reason in reversed(self.skipped.items())}
        return [
            f"{shown(firsts[reason])} stays as it is: {reason}" + (f" ({count} such)" if count > 1 else "")
            for reason, count in Counter(self.skipped.values()).items()
        ]

    def __repr__(self) -> str:
        sizes = f"from {self.plain_bytes / 1e6:,.1f} MB to {self.packed_bytes / 1e6:,.1f} MB"
        rest = f"{self.other_bytes / 1e6:,.1f} MB of other tensors"
        return "\n".join([f"packed {len(self.packed)} weights {sizes}, beside {rest}", *self._reasons()])


def warn_of_surprises(report: PackReport) -> None:
    """For a public function. Nearly every model has a few tensors that are not those of layers."""
    expected = {BEING_TRAINED, NOT_A_LAYER} if report.plain_bytes > report.other_bytes else {BEING_TRAINED}
    if set(report.skipped.values()) - expected:
        warnings.warn("not every weight was packed; " + "; ".join(report._reasons()), stacklevel=3)
