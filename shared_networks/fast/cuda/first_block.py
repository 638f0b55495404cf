"""`fast.first_block` on tensor cores. The convolution's output never leaves the registers."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.nn import functional as F

from shared_networks.fast.first_block import TAPS, channel_moments
from shared_networks.fast.tiles import CELL

_ROWS = 32  # the taps, padded to a size that tensor cores take
_CHANNELS = 128
_FORWARD = {"block_cells": 32, "num_warps": 4}
_BACKWARD = {"block_cells": 32, "repeats": 8, "num_warps": 4}
_GRAM = {"block_voxels": 128, "repeats": 32, "num_warps": 2}


def pool_first_block(scan: Tensor, weight: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the pooled convolution (d, h, w, C) of a scan (D, H, W), and each channel's moments."""
    dtype = torch.get_autocast_dtype("cuda")
    with torch.cuda.device_of(scan):
        padded = F.pad(scan.to(dtype), (1,) * 6).contiguous()
        # The moments must be those of the rounded weights. Their gradient stays in float32, because the
        # shares from the moments and from the pool nearly cancel.
        kernels = weight.flatten(1)
        kernels = kernels + (kernels.to(dtype) - kernels).detach()
        pooled = _PooledConvolution.apply(padded, kernels.contiguous(), torch.is_grad_enabled())
        return pooled, *channel_moments(kernels, *_patch_moments(padded))


def _patch_moments(padded: Tensor) -> tuple[Tensor, Tensor]:
    depth, height, width = (size - 2 for size in padded.shape)
    programs = triton.cdiv(depth * padded.stride(0), _GRAM["block_voxels"] * _GRAM["repeats"])
    shares = padded.new_empty(programs, _ROWS, _ROWS, dtype=torch.float32)
    _gram[(programs,)](padded, shares, depth, height, width, **_GRAM)
    gram = shares.sum(0, dtype=torch.float64) / (depth * height * width)
    mean = gram[TAPS, :TAPS]
    return mean, gram[:TAPS, :TAPS].addr(mean, mean, alpha=-1)


class _PooledConvolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, padded: Tensor, kernels: Tensor, keep_winners: bool) -> Tensor:
        shape = [size - 2 for size in padded.shape]
        pooled = padded.new_empty(*(size // CELL for size in shape), len(kernels))
        winners = torch.empty_like(pooled, dtype=torch.uint8) if keep_winners else None
        ctx.cells, ctx.sizes = pooled.shape[:3].numel(), (*shape, len(kernels), _CHANNELS)
        grid = triton.cdiv(ctx.cells, _FORWARD["block_cells"]), triton.cdiv(len(kernels), _CHANNELS)
        _convolve_and_pool[grid](padded, kernels, pooled, winners, *ctx.sizes, **_FORWARD)
        ctx.save_for_backward(padded, winners)
        return pooled

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor, None]:
        padded, winners = ctx.saved_tensors
        channels = gradient.shape[3]
        programs = triton.cdiv(ctx.cells, _BACKWARD["block_cells"] * _BACKWARD["repeats"])
        shares = padded.new_empty(programs, channels, TAPS, dtype=torch.float32)
        grid = programs, triton.cdiv(channels, _CHANNELS)
        _weight_gradient[grid](padded, gradient.contiguous(), winners, shares, *ctx.sizes, **_BACKWARD)
        return None, shares.sum(0), None


@triton.jit
def _step(index: tl.tensor, height: tl.constexpr, width: tl.constexpr) -> tl.tensor:
    """Return how far in the padded scan one of a cube's 27 voxels lies from its corner."""
    return (index // 9 * (height + 2) + index // 3 % 3) * (width + 2) + index % 3


@triton.jit
def _corner(cell: tl.tensor, height: tl.constexpr, width: tl.constexpr) -> tl.tensor:
    high, wide = height // 3, width // 3
    return 3 * ((cell // (high * wide) * (height + 2) + cell // wide % high) * (width + 2) + cell % wide)


@triton.jit
def _patches(padded: tl.tensor, corner: tl.tensor, height: tl.constexpr, width: tl.constexpr) -> tl.tensor:
    """Point at the patches with these corners, as (tap, patch). Rows past 27 repeat the last tap."""
    return padded + _step(tl.minimum(tl.arange(0, 32), 26), height, width)[:, None] + corner[None, :]


@triton.jit
def _gram(
    padded: tl.tensor,
    shares: tl.tensor,
    depth: tl.constexpr,
    height: tl.constexpr,
    width: tl.constexpr,
    block_voxels: tl.constexpr,
    repeats: tl.constexpr,
) -> None:
    """Sum p pᵀ over some patches. A further row of ones makes it hold the sum of p too."""
    row = tl.arange(0, 32)
    total = tl.zeros((32, 32), tl.float32)
    for repeat in range(repeats):
        corner = (tl.program_id(0) * repeats + repeat) * block_voxels + tl.arange(0, block_voxels)
        line, x = corner // (width + 2), corner % (width + 2)
        inside = (line < depth * (height + 2)) & (line % (height + 2) < height) & (x < width)
        patches = tl.load(_patches(padded, corner, height, width), inside[None, :], other=0)
        patches = tl.where((row < 27)[:, None], patches, tl.full((1, 1), 1, patches.dtype))
        total = tl.dot(patches, patches.T, total)
    tl.store(shares + (tl.program_id(0) * 32 + row[:, None]) * 32 + row[None, :], total)


@triton.jit
def _convolve_and_pool(
    padded: tl.tensor,
    kernels: tl.tensor,
    pooled: tl.tensor,
    winners: tl.tensor,
    depth: tl.constexpr,
    height: tl.constexpr,
    width: tl.constexpr,
    channels: tl.constexpr,
    block_channels: tl.constexpr,
    block_cells: tl.constexpr,
) -> None:
    cells = (depth // 3) * (height // 3) * (width // 3)
    cell = tl.program_id(0) * block_cells + tl.arange(0, block_cells)
    channel = (tl.program_id(1) * block_channels + tl.arange(0, block_channels))[:, None]
    tap = tl.arange(0, 32)[None, :]
    weights = tl.load(kernels + channel * 27 + tap, (channel < channels) & (tap < 27), other=0)
    weights = weights.to(padded.dtype.element_ty)
    patches = _patches(padded, _corner(tl.minimum(cell, cells - 1), height, width), height, width)
    best = tl.full((block_channels, block_cells), -float("inf"), tl.float32)
    for position in range(27):
        outputs = tl.dot(weights, tl.load(patches + _step(position, height, width)))
        if winners is not None:
            # The position rides in the five lowest bits, which rounding to 16 bits drops anyway.
            outputs = (outputs.to(tl.int32, bitcast=True) & -32 | position).to(tl.float32, bitcast=True)
        best = tl.maximum(best, outputs)
    at, inside = (
        cell[None, :].to(tl.int64) * channels + channel,
        (cell < cells)[None, :] & (channel < channels),
    )
    tl.store(pooled + at, best, inside)
    if winners is not None:
        tl.store(winners + at, best.to(tl.int32, bitcast=True) & 31, inside)


@triton.jit
def _weight_gradient(
    padded: tl.tensor,
    gradient: tl.tensor,
    winners: tl.tensor,
    shares: tl.tensor,
    depth: tl.constexpr,
    height: tl.constexpr,
    width: tl.constexpr,
    channels: tl.constexpr,
    block_channels: tl.constexpr,
    block_cells: tl.constexpr,
    repeats: tl.constexpr,
) -> None:
    cells = (depth // 3) * (height // 3) * (width // 3)
    channel = (tl.program_id(1) * block_channels + tl.arange(0, block_channels))[:, None]
    total = tl.zeros((block_channels, 32), tl.float32)
    for repeat in range(repeats):
        cell = (tl.program_id(0) * repeats + repeat) * block_cells + tl.arange(0, block_cells)
        at = cell[None, :].to(tl.int64) * channels + channel
        inside = (cell < cells)[None, :] & (channel < channels)
        prize, winner = tl.load(gradient + at, inside, other=0), tl.load(winners + at, inside)
        patches = _patches(padded, _corner(tl.minimum(cell, cells - 1), height, width), height, width)
        for position in range(27):
            won = tl.where(winner == position, prize, tl.zeros_like(prize))
            total = tl.dot(won, tl.load(patches + _step(position, height, width)).T, total)
    tap = tl.arange(0, 32)[None, :]
    at = (tl.program_id(0) * channels + channel) * 27 + tap
    tl.store(shares + at, total, (channel < channels) & (tap < 27))
