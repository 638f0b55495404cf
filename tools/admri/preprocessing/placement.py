"""Find roughly where the brain lies in a scan, whether or not it still has its skull."""

from dataclasses import dataclass

import numpy as np

from admri.preprocessing.image import Image
from admri.preprocessing.quality import MIN_ALIGNMENT, MIN_SCALP_SIGNAL, best_alignment
from admri.preprocessing.registration import coarse_copy, search
from admri.preprocessing.scores import brain_coverage, brain_scores, head_scores

# Bare brains fill 1 to 2 litres and adult heads over 3. Anything that might be either is tried as both.
_SURELY_A_HEAD_ML = 3000
_WHOLE_BRAIN = 0.998
# A bare brain that lies back to front aligns to 0.28 by its outline alone, and to twice that when turned.
_SURELY_UPRIGHT, _CLEARLY_BETTER = 0.4, 0.15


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
    if known is None:
        fit = _best_fit(coarse, upright=True)
        if fit.alignment < _SURELY_UPRIGHT:  # a wrong header, a very unusual head, or no head
            turned = _best_fit(coarse, upright=False)
            to_beat = MIN_ALIGNMENT if fit.alignment < MIN_ALIGNMENT else fit.alignment + _CLEARLY_BETTER
            fit = turned if turned.alignment >= to_beat else fit
    else:
        fit = _Fit.at(coarse, known, brain_only=False)
    scores = head_scores(fit.coarse, fit.transform, brain_only=fit.brain_only)
    return Placement(fit.transform, scores | {"brain_coverage": brain_coverage(imaged, fit.transform)})


@dataclass(frozen=True, eq=False)
class _Fit:
    coarse: Image
    transform: np.ndarray
    brain_only: bool
    alignment: float

    @classmethod
    def at(cls, coarse: Image, transform: np.ndarray, *, brain_only: bool) -> "_Fit":
        return cls(coarse, transform, brain_only, best_alignment(brain_scores(coarse, transform)))


def _best_fit(coarse: Image, *, upright: bool) -> _Fit:
    images = {False: coarse}
    if int((coarse.data > 0.1).sum()) * coarse.voxel_millilitres < _SURELY_A_HEAD_ML:
        images[True] = coarse.padded(
            20.0
        )  # a bare brain is fitted by its outline, so it needs black around it
    fits = [
        _Fit.at(image, search(image, brain_only=brain_only, upright=upright), brain_only=brain_only)
        for brain_only, image in images.items()
    ]
    return max(fits, key=lambda fit: fit.alignment)
