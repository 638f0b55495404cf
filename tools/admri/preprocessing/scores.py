"""Measure how a scan, seen through a transform, compares with the template.

Every function takes a `coarse_copy` of the scan and a template-to-scan transform.
"""

import numpy as np

from admri.preprocessing.image import Image
from admri.preprocessing.optimiser import factorise
from admri.preprocessing.regions import detail, regions
from admri.preprocessing.similarity import MutualInformation
from admri.preprocessing.targets import coarse_samples


def brain_scores(coarse: Image, transform: np.ndarray) -> dict[str, float]:
    """Return the scores that need only the brain: alignment, tissue contrast, size and pose."""
    where = regions()
    seen = coarse.contains(where.brain, transform)
    values, details = (image.values_at(where.brain, transform) for image in (coarse, detail(coarse)))
    white, grey = (_quantile(values[seen & tissue], 0.5) for tissue in (where.white, where.grey))
    turn, stretch = factorise(transform)
    scales = np.linalg.svd(stretch, compute_uv=False)
    return {
        "alignment": _correlation(details[seen], where.detail[seen]),
        "deep_alignment": _correlation(details[seen & where.deep], where.detail[seen & where.deep]),
        "white_grey_ratio": white / max(grey, 1e-3),
        "smallest_scale": float(scales.min()),
        "largest_scale": float(scales.max()),
        "rotation_degrees": float(np.degrees(np.arccos(np.clip((np.trace(turn) - 1) / 2, -1, 1)))),
    }


def head_scores(coarse: Image, transform: np.ndarray, *, brain_only: bool) -> dict[str, float]:
    """Return the scores that need the scan as it came: its overall likeness, and whether it has a scalp."""
    where = regions()
    samples = coarse_samples(brain_only=brain_only, spacing=6.0, sigma=2.0)
    similarity = MutualInformation(samples.seen_by(coarse, transform), coarse, bins=32)
    scalp = coarse.values_at(where.scalp, transform)[coarse.contains(where.scalp, transform)]
    brain = coarse.values_at(where.brain, transform)
    return {
        "mutual_information": similarity(transform)[0],
        "scalp_signal": _quantile(scalp, 0.75) / max(_quantile(brain, 0.75), 1e-3),
    }


def brain_coverage(field_of_view: Image, transform: np.ndarray) -> float:
    """Return the share of the template's brain that lies inside an image."""
    return float(field_of_view.contains(regions().brain, transform).mean())


def _quantile(values: np.ndarray, level: float) -> float:
    return float(np.quantile(values, level)) if len(values) else 0.0


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    if len(first) < 2 or min(first.std(), second.std()) < 1e-6:
        return 0.0
    return float(np.corrcoef(first, second)[0, 1])
