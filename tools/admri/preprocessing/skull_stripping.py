"""Brain extraction with deepbet's network (Fisch et al. 2024).

deepbet runs one network to find a box around the brain and a second one inside that box. Registration has
already found the box, and upright, so only the second runs here.
"""

import warnings
from functools import cache
from typing import Any

import numpy as np
import torch
from deepbet.utils import DATA_PATH, normalize
from scipy import ndimage

from admri.preprocessing.grid import Grid
from admri.preprocessing.image import Image

# deepbet fills its box with 256³ voxels. 192³ takes half the time for a mask that differs by less than the
# 2 mm voxels of brain-80; 160³ begins to take in dura.
_SIZE = 192
# The template's brain and a tenth of its length on each side, which is the margin the network was trained on.
_BOX = Grid((_SIZE,) * 3, (173 / _SIZE, 216 / _SIZE, 185 / _SIZE), (0.0, -17.0, 5.0))


def find_brain(scan: Image, transform: np.ndarray) -> torch.Tensor:
    """Return the brain's mask on the scan's own voxels, given a rough template-to-scan transform."""
    upright = scan.resampled(_BOX, transform)
    low, high = scan.quantiles(0.005, 0.995)
    with torch.no_grad():
        batch = normalize(upright.data, low, max(high, low + 1e-6))[None, None]
        probability = _network(str(batch.device))(batch)[0, 1].nan_to_num()
    brain = upright.tensor(_largest_part(probability.cpu().numpy() > 0.5))
    mask = upright.with_data(brain).values_on(scan.data.shape, np.linalg.inv(transform) @ scan.affine)
    return mask > 0.5


def _largest_part(mask: np.ndarray) -> np.ndarray:
    """Keep the largest connected part, with its holes filled."""
    for _ in ("brain", "background"):
        labels, _count = ndimage.label(mask)
        mask = labels != np.bincount(labels.ravel(), minlength=2)[1:].argmax() + 1
    return mask


@cache
def _network(device: str) -> Any:
    with warnings.catch_warnings():
        warnings.filterwarnings(
            "ignore", message=".*torch.jit.load.*"
        )  # the weights ship only as TorchScript
        return torch.jit.load(f"{DATA_PATH}/models/model.pt", map_location=device).eval()
