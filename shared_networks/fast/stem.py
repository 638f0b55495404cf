"""CVVT's stem with its channels last."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from shared_networks.fast.pooling import moments


def fast_stem(stem: Any, scans: Tensor) -> Tensor:
    """Return what `stem(scans)` returns."""
    maps = scans
    for convolution, norm, activation in stem:
        if maps.is_cpu and convolution is stem[-1][0]:
            maps = maps.contiguous()  # Its kernel can be wide, whose gradient is slow with channels last.
        maps = _from_one_channel(convolution, maps) if convolution.in_channels == 1 else convolution(maps)
        scan_maps = [maps] if len(maps) == 1 else maps.split(1)
        normed = [_normed(scan_map, norm) for scan_map in scan_maps]
        maps = F.leaky_relu_(normed[0] if len(normed) == 1 else torch.cat(normed), activation.negative_slope)
    return maps


def _normed(scan_map: Tensor, norm: Any) -> Tensor:
    """Instance norm would move the channels first. Batch norm of one scan is the same, and does not."""
    if scan_map.is_cpu:
        return _PreciseNorm.apply(scan_map, norm.weight, norm.bias, norm.eps)
    return F.batch_norm(scan_map, None, None, norm.weight, norm.bias, True, eps=norm.eps)


class _PreciseNorm(torch.autograd.Function):
    """With channels last, a CPU's batch norm adds up its voxels one by one, and is off by a thousandth."""

    @staticmethod
    def forward(ctx: Any, scan_map: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
        mean, variance = moments(scan_map[0].movedim(0, -1))
        ctx.save_for_backward(scan_map, weight, mean, torch.rsqrt(variance + eps))
        return F.batch_norm(scan_map, mean, variance, weight, bias, eps=eps)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        scan_map, weight, mean, inverse_deviation = ctx.saved_tensors
        gradients = torch.ops.aten.native_batch_norm_backward(
            gradient, scan_map, weight, None, None, mean, inverse_deviation, True, 0.0, [True] * 3
        )
        return *gradients, None


def _from_one_channel(convolution: Any, scans: Tensor) -> Tensor:
    if not scans.is_cpu:
        return convolve_by_product(convolution, scans)
    # One channel is first and last at once, so only its stride tells torch which is meant.
    return convolution(scans.squeeze(1).unsqueeze(-1).movedim(-1, 1))


def convolve_by_product(convolution: Any, scans: Tensor) -> Tensor:
    """A matrix product, since cuDNN is slow with one channel."""
    device = scans.device.type
    is_mixed = torch.is_autocast_enabled(device) and scans.dtype != torch.float64
    patches = F.pad(
        scans.squeeze(1).to(torch.get_autocast_dtype(device) if is_mixed else scans.dtype), (1,) * 6
    )
    for axis, stride in enumerate(convolution.stride, 1):
        patches = patches.unfold(axis, 3, stride)
    columns = patches.permute(4, 5, 6, 0, 1, 2, 3).reshape(27, -1)
    return (columns.T @ convolution.weight.flatten(1).T).view(*patches.shape[:4], -1).movedim(-1, 1)
