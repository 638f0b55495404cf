"""Find roughly where the brain lies in a scan, whether or not it still has its skull."""

from dataclasses import dataclass

import numpy as np

from admri.preprocessing.image import Image
from admri.preprocessing.quality import MIN_SCALP_SIGNAL
from admri.preprocessing.registration import coarse_copy, search
from admri.preprocessing.scores import brain_coverage, brain_scores, head_scores

# Bare brains fill 1 to 2 litres and adult heads over 3. Anything that might be either is tried as both.
_SURELY_A_HEAD_ML = 3000
_WHOLE_BRAIN = 0.998


@dataclass(frozen=True, eq=False)
class Placement:
    """A template-to-scan transform that is good to a millimetre or two, and what it shows of the scan."""

    transform: np.ndarray
    scores: dict[str, float]

    @property
    def skull_stripped(self) -> bool:
        return self.scores["scalp_signal"] < MIN_SCALP_SIGNAL

    @property
    def is_cut(self) -> bool:
        """Whether the edge of the field of view runs through the brain."""
        return not self.skull_stripped and self.scores["brain_coverage"] < _WHOLE_BRAIN


def place(scan: Image, *, known: np.ndarray | None = None) -> Placement:
    """Search for the brain in a scan whose background is 0, or only measure it at a `known` transform."""
    # Padding is not air: a head that was cut short and then padded would be fitted as a short head.
    imaged = scan.trimmed()
    coarse = coarse_copy(imaged)
    brain_only, transform = False, search(coarse, brain_only=False) if known is None else known
    if known is None and int((coarse.data > 0.1).sum()) * coarse.voxel_millilitres < _SURELY_A_HEAD_ML:
        # A bare brain is fitted by its outline, so it needs the black around it.
        surrounded = coarse.padded(20.0)
        as_brain = search(surrounded, brain_only=True)
        if brain_scores(surrounded, as_brain)["alignment"] > brain_scores(coarse, transform)["alignment"]:
            brain_only, transform, coarse = True, as_brain, surrounded
    scores = head_scores(coarse, transform, brain_only=brain_only)
    return Placement(transform, scores | {"brain_coverage": brain_coverage(imaged, transform)})
