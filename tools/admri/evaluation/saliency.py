"""Map the places in a scan on which a network's score depends."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product

import numpy as np
import torch
from monai.networks import eval_mode
from torch import Tensor, nn

from admri.preprocessing.image import Image
from admri.scans import Volume

# Anatomy changes over several voxels, so gradients that alternate from voxel to voxel should cancel.
_CHANGE_SIGMA_MM = 2.0
_MAP_SIGMA_MM = 3.0
_OCCLUDED_VOXELS = 16


@dataclass(frozen=True)
class Saliency:
    """A map on the network's grid, with a mean of 1 (or 0, if nothing moves the score), and its method."""

    volume: Volume
    method: str


def saliency_map(network: nn.Module, scan: Volume, *, device: torch.device | str = "cpu") -> Saliency:
    """Return the square of the score's response to a change at each place, smoothed.

    The score is the positive logit minus the negative one. Its response is its gradient or, for a model
    without one, its change when a cube of the scan is blanked.

    Args:
        network: Maps (batch, 1, *size) to two logits. It runs in evaluation mode and in float32.
        scan: The network's input, in template space.
        device: Where the network is.
    """
    batch = torch.tensor(scan.data, device=device)[None, None]
    with eval_mode(network), _frozen(network):
        gradient = _gradient(network, batch)
        response = _occlusion(network, batch) if gradient is None else gradient
    response = Image(response[0, 0].contiguous(), scan.affine).smoothed(_CHANGE_SIGMA_MM).data
    # In float64, where the square of a tiny gradient does not vanish.
    power = response.double().square()
    power = power / (power.mean() or 1)
    values = Image(power.float(), scan.affine).smoothed(_MAP_SIGMA_MM).data.cpu().numpy()
    method = "occlusion" if gradient is None else "gradient"
    return Saliency(Volume(values / (values.mean() or 1), scan.affine), method)


def in_native_space(saliency: Volume, raw: Volume, template_to_scan: np.ndarray) -> Volume:
    """Interpolate a map at the voxels of the raw scan. It is 0 outside the network's field of view."""
    to_template = np.linalg.inv(template_to_scan) @ raw.affine
    return Volume(Image.from_volume(saliency).values_on(raw.data.shape, to_template).numpy(), raw.affine)


def _margin(logits: Tensor) -> Tensor:
    # Either logit alone may follow things that cancel in the probability.
    return logits[0, 1] - logits[0, 0]


@torch.enable_grad()
def _gradient(network: nn.Module, batch: Tensor) -> Tensor | None:
    batch = batch.detach().requires_grad_()
    margin = _margin(network(batch))
    return torch.autograd.grad(margin, batch)[0] if margin.requires_grad else None


def _occlusion(network: nn.Module, batch: Tensor) -> Tensor:
    """Give each cube the change in the score when it is set to 0, the background of every recipe.

    MONAI's OcclusionSensitivity also scores every empty cube, and indexes in a way that torch deprecates.
    """
    whole, response = _margin(network(batch)), torch.zeros_like(batch)
    for corner in product(*(range(0, size, _OCCLUDED_VOXELS) for size in batch.shape[2:])):
        cube: tuple[int | slice, ...] = (0, 0, *(slice(start, start + _OCCLUDED_VOXELS) for start in corner))
        if batch[cube].any():
            blanked = batch.clone()
            blanked[cube] = 0
            response[cube] = _margin(network(blanked)) - whole
    return response * (batch != 0)  # what was background already has not changed


@contextmanager
def _frozen(network: nn.Module) -> Iterator[None]:
    """Leave the scan as the only thing with a gradient, which saves the weights' time and memory."""
    trainable = [parameter for parameter in network.parameters() if parameter.requires_grad]
    network.requires_grad_(False)
    try:
        yield
    finally:
        for parameter in trainable:
            parameter.requires_grad_()
