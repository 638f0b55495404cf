"""A norm's affine map and LeakyReLU in one pass, forward and backward."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

_VOXELS, _CHANNELS = 128, 64


def affine_leaky_relu(volume: Tensor, slope: Tensor, offset: Tensor, leak: float) -> Tensor:
    """Return leaky_relu(volume * slope + offset) for (D, H, W, C), in the volume's type."""
    with torch.cuda.device_of(volume):
        return _AffineLeakyReLU.apply(volume.contiguous(), slope.contiguous(), offset.contiguous(), leak)


def _grid(volume: Tensor) -> tuple[int, int]:
    return triton.cdiv(volume.shape[:3].numel(), _VOXELS), triton.cdiv(volume.shape[3], _CHANNELS)


class _AffineLeakyReLU(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, volume: Tensor, slope: Tensor, offset: Tensor, leak: float) -> Tensor:
        output = torch.empty_like(volume)
        ctx.sizes = volume.shape[:3].numel(), len(slope), leak, _VOXELS, _CHANNELS
        _activate[_grid(volume)](volume, slope, offset, output, None, None, *ctx.sizes)
        ctx.save_for_backward(volume, slope, offset)
        return output

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        volume, slope, offset = ctx.saved_tensors
        grid, output = _grid(volume), torch.empty_like(volume)
        sums = slope.new_empty(grid[0], 2, len(slope))
        _activate[grid](volume, slope, offset, output, gradient.contiguous(), sums, *ctx.sizes)
        slope_gradient, offset_gradient = sums.sum(0)
        return output, slope_gradient, offset_gradient, None


@triton.jit
def _activate(
    volume: tl.tensor,
    slopes: tl.tensor,
    offsets: tl.tensor,
    output: tl.tensor,
    gradient: tl.tensor,
    sums: tl.tensor,
    voxels: tl.tensor,
    channels: tl.tensor,
    leak: tl.tensor,
    block_voxels: tl.constexpr,
    block_channels: tl.constexpr,
) -> None:
    """Write the activation or, given its `gradient`, the volume's gradient and the parameters' `sums`."""
    voxel = tl.program_id(0) * block_voxels + tl.arange(0, block_voxels)
    channel = tl.program_id(1) * block_channels + tl.arange(0, block_channels)
    is_channel = channel < channels
    at = voxel[:, None].to(tl.int64) * channels + channel[None, :]
    inside = (voxel < voxels)[:, None] & is_channel[None, :]
    values = tl.load(volume + at, inside, other=0).to(tl.float32)
    slope = tl.load(slopes + channel, is_channel)[None, :]
    normed = values * slope + tl.load(offsets + channel, is_channel)[None, :]
    gain = tl.where(normed > 0, 1.0, leak)
    if gradient is None:
        tl.store(output + at, normed * gain, inside)
    else:
        passed = tl.load(gradient + at, inside, other=0).to(tl.float32) * gain
        tl.store(output + at, passed * slope, inside)
        row = sums + tl.program_id(0) * 2 * channels + channel
        tl.store(row, tl.sum(passed * values, 0), is_channel)
        tl.store(row + channels, tl.sum(passed, 0), is_channel)
