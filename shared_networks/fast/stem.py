"""CVVT's stem with channels last from start to end."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F


def fast_stem(stem: Any, scans: Tensor) -> Tensor:
    """Return what `stem(scans)` returns."""
    maps = scans
    for convolution, norm, activation in stem:
        maps = _from_one_channel(convolution, maps) if convolution.in_channels == 1 else convolution(maps)
        # Instance norm would move the channels first. Batch norm of one scan is the same, and does not.
        scan_maps = [maps] if len(maps) == 1 else maps.split(1)
        normed = [F.batch_norm(m, None, None, norm.weight, norm.bias, True, eps=norm.eps) for m in scan_maps]
        maps = F.leaky_relu_(normed[0] if len(normed) == 1 else torch.cat(normed), activation.negative_slope)
    return maps


def _from_one_channel(convolution: Any, scans: Tensor) -> Tensor:
    """A matrix product, since convolution libraries are slow with one channel and put channels first."""
    device = scans.device.type
    is_mixed = torch.is_autocast_enabled(device) and scans.dtype != torch.float64
    patches = F.pad(
        scans.squeeze(1).to(torch.get_autocast_dtype(device) if is_mixed else scans.dtype), (1,) * 6
    )
    for axis, stride in enumerate(convolution.stride, 1):
        patches = patches.unfold(axis, 3, stride)
    columns = patches.permute(4, 5, 6, 0, 1, 2, 3).reshape(27, -1)
    return (columns.T @ convolution.weight.flatten(1).T).view(*patches.shape[:4], -1).movedim(-1, 1)
