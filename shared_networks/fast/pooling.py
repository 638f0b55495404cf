"""Max-pool a convolution's output and take the moments that its norm needs, with one backward pass."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from shared_networks.fast.tiles import CELL


def pool_with_moments(volume: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return (D, H, W, C) pooled by 3, and each channel's mean and variance before pooling."""
    return _PoolWithMoments.apply(volume)


def moment_gradient(
    volume: Tensor, mean: Tensor, mean_gradient: Tensor, variance_gradient: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the slope and offset that map a voxel to its gradient through the mean and the variance."""
    voxels = volume.shape[:3].numel()
    slope = variance_gradient * (2 / voxels)
    return slope, torch.addcmul(mean_gradient / voxels, slope, mean, value=-1)


def moments(volume: Tensor) -> tuple[Tensor, Tensor]:
    """Return each channel's mean and variance, of (D, H, W, C)."""
    precise = torch.promote_types(volume.dtype, torch.float32)
    if not volume.is_cpu:
        variance, mean = torch.var_mean(volume.to(precise), (0, 1, 2), correction=0)
        return mean, variance
    # On a CPU var_mean is scalar code. Two passes over one plane at a time stay in the cache.
    means, variances = volume.new_empty(2, len(volume), volume.shape[-1], dtype=precise)
    for index, plane in enumerate(volume):
        means[index] = plane.mean((0, 1), dtype=precise)
        variances[index] = (plane - means[index]).square_().mean((0, 1))
    return means.mean(0), variances.mean(0) + means.var(0, correction=0)


class _PoolWithMoments(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, volume: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        volume = volume.contiguous()
        mean, variance = moments(volume)
        pooled, winners = F.max_pool3d(volume[None].movedim(-1, 1), CELL, return_indices=True)
        ctx.save_for_backward(volume, mean, winners[0].movedim(0, -1))
        return pooled[0].movedim(0, -1), mean, variance

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(
        ctx: Any, pooled_gradient: Tensor, mean_gradient: Tensor, variance_gradient: Tensor
    ) -> Tensor:
        volume, mean, winners = ctx.saved_tensors
        channels = len(mean)
        slope, offset = moment_gradient(volume, mean, mean_gradient, variance_gradient)
        gradient = torch.addcmul(offset, volume, slope, out=torch.empty_like(volume))
        gradient.view(-1, channels).scatter_add_(
            0, winners.reshape(-1, channels), pooled_gradient.reshape(-1, channels)
        )
        return gradient
