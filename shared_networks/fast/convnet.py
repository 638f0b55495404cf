"""ConvNet3D-4's blocks, computed in another order and without the channels that dropout zeroes."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from shared_networks.fast.first_block import pool_first_block
from shared_networks.fast.pooling import pool_with_moments
from shared_networks.fast.winograd import winograd_convolution

# Below this many voxels, transforming the weights costs more than Winograd's algorithm saves.
_WINOGRAD_VOXELS = 4096


class _Channels(NamedTuple):
    """The channels of a block to compute (None for all), and the dropout factor of each."""

    kept: Tensor | None
    factor: Tensor | float

    def select(self, tensor: Tensor, dim: int = 0) -> Tensor:
        return tensor if self.kept is None else tensor.index_select(dim, self.kept)


_ALL = _Channels(None, 1.0)


def fast_features(blocks: nn.Sequential, scans: Tensor) -> Tensor:
    """Return what `blocks(scans)` returns. On a CPU, one seed also gives both the same dropout masks."""
    plans = zip(*(_draw_channels(block, scans) for block in blocks), strict=True)
    return torch.stack([_features(blocks, scan[0], plan) for scan, plan in zip(scans, plans, strict=True)])


def _draw_channels(block: Any, scans: Tensor) -> list[_Channels]:
    """Draw a block's dropout masks, one for each scan. They are drawn on the CPU, so a GPU never waits."""
    if not block.dropout.training or block.dropout.p == 0:
        return [_ALL] * len(scans)
    weight = block.conv.weight
    masks = block.dropout(torch.ones(len(scans), len(weight), 1, 1, 1, dtype=weight.dtype)).flatten(1)
    # Rounding up with dropped channels fills the vector units, and leaves a GPU few shapes to plan for.
    multiple = 8 if scans.is_cpu else 32
    plans = []
    for mask in masks:
        kept = max(1, int(mask.count_nonzero()))
        index = mask.argsort(descending=True, stable=True)[: kept + -kept % multiple]
        plans.append(_Channels(*(part.to(scans.device, non_blocking=True) for part in (index, mask[index]))))
    return plans


def _features(blocks: Any, scan: Tensor, plan: tuple[_Channels, ...]) -> Tensor:
    volume, inputs = scan, _ALL
    for block, outputs in zip(blocks, plan, strict=True):
        scale, shift = outputs.select(block.norm.weight), outputs.select(block.norm.bias)
        # With the scale's sign folded into the weights the norm is increasing, so the pool can come first.
        sign = torch.where(scale < 0, -1.0, 1.0)
        weight = inputs.select(outputs.select(block.conv.weight), dim=1) * sign.view(-1, 1, 1, 1, 1)
        if volume is scan:
            pooled, mean, variance = pool_first_block(scan, weight)
        else:
            pooled, mean, variance = pool_with_moments(_convolve(volume, weight))
        slope = scale * sign * torch.rsqrt(variance + block.norm.eps)
        # LeakyReLU commutes with dropout's factor, which is never negative.
        normed = torch.addcmul((shift - mean * slope) * outputs.factor, pooled, slope * outputs.factor)
        volume, inputs = F.leaky_relu_(normed, block.activation.negative_slope), outputs
    if inputs.kept is not None:
        every_channel = volume.new_zeros(*volume.shape[:3], blocks[-1].conv.out_channels)
        volume = every_channel.index_copy(3, inputs.kept, volume)
    return volume.movedim(-1, 0)


def _convolve(volume: Tensor, weight: Tensor) -> Tensor:
    if (
        volume.is_cpu
        and not torch.is_autocast_enabled("cpu")
        and volume.shape[:3].numel() >= _WINOGRAD_VOXELS
    ):
        return winograd_convolution(volume, weight)
    return F.conv3d(volume[None].movedim(-1, 1), weight, padding=1)[0].movedim(0, -1)
