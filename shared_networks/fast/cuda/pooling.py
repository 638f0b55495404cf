"""`fast.pooling` in one pass over the volume each way."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from shared_networks.fast.pooling import moment_gradient
from shared_networks.fast.tiles import CELL

_CELLS, _CHANNELS = 8, 64


def pool_with_moments(volume: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return (D, H, W, C) pooled by 3, and each channel's mean and variance before pooling."""
    with torch.cuda.device_of(volume):
        return _PoolWithMoments.apply(volume.contiguous())


def _grid(volume: Tensor) -> tuple[int, int]:
    """Partial cells count too: the pool drops them, but the moments do not."""
    deep, high, wide = (triton.cdiv(size, CELL) for size in volume.shape[:3])
    return triton.cdiv(deep * high * wide, _CELLS), triton.cdiv(volume.shape[3], _CHANNELS)


class _PoolWithMoments(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, volume: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        *shape, channels = volume.shape
        grid = _grid(volume)
        pooled = volume.new_empty(*(size // CELL for size in shape), channels)
        winners = torch.empty_like(pooled, dtype=torch.uint8)
        shares = volume.new_empty(grid[0], 2, channels, dtype=torch.float32)
        _pool[grid](volume, pooled, winners, shares, *volume.shape, _CELLS, _CHANNELS)
        mean, mean_square = shares.sum(0)
        ctx.save_for_backward(volume, mean, winners)
        return pooled, mean, torch.addcmul(mean_square, mean, mean, value=-1).clamp_min_(0)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, pooled_gradient: Tensor, *moment_gradients: Tensor) -> Tensor:
        volume, mean, winners = ctx.saved_tensors
        slope, offset = moment_gradient(volume, mean, *moment_gradients)
        gradient = torch.empty_like(volume)
        tensors = volume, pooled_gradient.contiguous(), winners, slope, offset, gradient
        _unpool[_grid(volume)](*tensors, *volume.shape, _CELLS, _CHANNELS)
        return gradient


@triton.jit
def _cells(depth: tl.tensor, height: tl.tensor, width: tl.tensor, count: tl.constexpr) -> tl.tensor:
    """Return this program's cells as columns: their corners, their pooled places, and which are whole."""
    cell = (tl.program_id(0) * count + tl.arange(0, count))[:, None]
    high, wide = tl.cdiv(height, 3), tl.cdiv(width, 3)
    z, y, x = cell // (high * wide), cell // wide % high, cell % wide
    is_whole = (z < depth // 3) & (y < height // 3) & (x < width // 3)
    return 3 * z, 3 * y, 3 * x, (z * (height // 3) + y) * (width // 3) + x, is_whole


@triton.jit
def _voxels(
    z: tl.tensor, y: tl.tensor, x: tl.tensor, position: int, depth: int, height: int, width: int
) -> tl.tensor:
    """Return the voxel at one of the 27 positions in each cell, and whether the volume has it."""
    z, y, x = z + position // 9, y + position // 3 % 3, x + position % 3
    return ((z * height + y) * width + x).to(tl.int64), (z < depth) & (y < height) & (x < width)


@triton.jit
def _pool(
    volume: tl.tensor,
    pooled: tl.tensor,
    winners: tl.tensor,
    shares: tl.tensor,
    depth: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    channels: tl.tensor,
    block_cells: tl.constexpr,
    block_channels: tl.constexpr,
) -> None:
    z, y, x, place, is_whole = _cells(depth, height, width, block_cells)
    channel = tl.program_id(1) * block_channels + tl.arange(0, block_channels)
    is_channel = channel < channels
    best = tl.full((block_cells, block_channels), -float("inf"), tl.float32)
    winner = tl.zeros((block_cells, block_channels), tl.int32)
    total, squares = tl.zeros_like(best), tl.zeros_like(best)
    for position in tl.static_range(27):
        voxel, inside = _voxels(z, y, x, position, depth, height, width)
        at = voxel * channels + channel[None, :]
        values = tl.load(volume + at, inside & is_channel[None, :], other=0).to(tl.float32)
        winner = tl.where(values > best, position, winner)
        best = tl.maximum(best, values)
        total += values
        squares += values * values
    at = place * channels + channel[None, :]
    tl.store(pooled + at, best, is_whole & is_channel[None, :])
    tl.store(winners + at, winner, is_whole & is_channel[None, :])
    row = shares + tl.program_id(0) * 2 * channels + channel
    tl.store(row, tl.sum(total, 0) / (depth * height * width), is_channel)
    tl.store(row + channels, tl.sum(squares, 0) / (depth * height * width), is_channel)


@triton.jit
def _unpool(
    volume: tl.tensor,
    pooled_gradient: tl.tensor,
    winners: tl.tensor,
    slopes: tl.tensor,
    offsets: tl.tensor,
    gradient: tl.tensor,
    depth: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    channels: tl.tensor,
    block_cells: tl.constexpr,
    block_channels: tl.constexpr,
) -> None:
    z, y, x, place, is_whole = _cells(depth, height, width, block_cells)
    channel = (tl.program_id(1) * block_channels + tl.arange(0, block_channels))[None, :]
    is_channel = channel < channels
    slope, offset = tl.load(slopes + channel, is_channel), tl.load(offsets + channel, is_channel)
    prize = tl.load(pooled_gradient + place * channels + channel, is_whole & is_channel, other=0)
    winner = tl.load(winners + place * channels + channel, is_whole & is_channel)
    for position in range(27):
        voxel, inside = _voxels(z, y, x, position, depth, height, width)
        at = voxel * channels + channel
        values = tl.load(volume + at, inside & is_channel).to(tl.float32)
        won = tl.where(winner == position, prize.to(tl.float32), 0.0)
        tl.store(gradient + at, values * slope + offset + won, inside & is_channel)
