"""Triton kernels for mixed precision on a GPU. The modules beside this one import Triton."""

import logging
from functools import cache

import torch
from torch import Tensor

logger = logging.getLogger(__name__)


def has_kernels(volume: Tensor) -> bool:
    """Whether the kernels apply, which is in mixed precision only."""
    is_mixed = volume.is_cuda and volume.dtype != torch.float64 and torch.is_autocast_enabled("cuda")
    return is_mixed and triton_works(volume.device)


@cache
def triton_works(device: torch.device) -> bool:
    """Triton needs an Ampere GPU or newer, a C compiler and Python's headers. Only trying it shows all."""
    if torch.cuda.get_device_capability(device)[0] < 8:
        return False
    try:
        from shared_networks.fast.cuda.activation import affine_leaky_relu

        one = torch.ones(1, device=device)
        affine_leaky_relu(one.view(1, 1, 1, 1), one, one, 0.0)
    except Exception as error:
        logger.warning("Triton does not run here (%s), so slower GPU code is used.", str(error)[:200])
        return False
    return True
