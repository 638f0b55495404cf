"""Convolve, pool and take the moments of a one-channel scan without storing the convolution's output.

Channel c's output is w_c · p for the 27-voxel patch p. Its mean is therefore w_c · μ and its variance
w_cᵀ Σ w_c, where μ and Σ are the mean and covariance of the patches.
"""

from itertools import product
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from shared_networks.fast.tiles import CELL, Scratch, slabs, tiles_of

TAPS = 27
_CELLS_IN_CACHE = 640


def pool_first_block(scan: Tensor, weight: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the pooled convolution (d, h, w, C) of a scan (D, H, W), and each channel's moments."""
    with torch.autocast(scan.device.type, enabled=False):
        padded = F.pad(scan.to(weight.dtype), (1,) * 6)
        kernels = weight.flatten(1)
        moments = channel_moments(kernels, *_patch_moments(padded))
        return _PooledConvolution.apply(tiles_of(padded), kernels, torch.is_grad_enabled()), *moments


def channel_moments(kernels: Tensor, mean: Tensor, covariance: Tensor) -> tuple[Tensor, Tensor]:
    """Return each output channel's mean and variance, from the patches' mean and covariance in float64."""
    exact = kernels.double()
    variance = (exact @ covariance * exact).sum(1).clamp_min(0)
    return (exact @ mean).to(kernels.dtype), variance.to(kernels.dtype)


def _patch_moments(padded: Tensor) -> tuple[Tensor, Tensor]:
    """Return the mean (27) and covariance (27, 27) of all patches, in float64."""
    sums = padded.new_zeros(TAPS, dtype=torch.float64)
    products = padded.new_zeros(TAPS, TAPS, dtype=torch.float64)
    shape = [size - 2 for size in padded.shape]
    # The covariance does not depend on the centre, and its sums lose least around the mean.
    centre = padded.detach().mean()
    padded = padded - centre
    # The pool drops the border that 3 does not divide, but the norm counts it.
    spans = [((0, size - size % CELL), (size - size % CELL, size)) for size in shape]
    for region in product(*spans):
        if all(start < stop for start, stop in region):
            part = padded[tuple(slice(start, stop + 2) for start, stop in region)]
            part_sums, part_products = _patch_sums(part)
            sums += part_sums
            products += part_products
    count = shape[0] * shape[1] * shape[2]
    mean = sums / count
    return mean + centre, products / count - torch.outer(mean, mean)


def _patch_sums(part: Tensor) -> tuple[Tensor, Tensor]:
    """Sum p and p pᵀ over the patches. A cell's patches overlap, so the tiles' Gram matrix holds all."""
    cell = [min(CELL, size - 2) for size in part.shape]
    tiles = part
    for axis, step in enumerate(cell):
        tiles = tiles.unfold(axis, step + 2, step)
    tile_shape = tiles.shape[3:]
    voxels = tile_shape.numel()
    sums = part.new_zeros(voxels, dtype=torch.float64)
    gram = part.new_zeros(voxels, voxels, dtype=torch.float64)
    # Autograd would fill a whole volume of zeros for each slab.
    for slab in [...] if part.requires_grad else slabs(tiles, cells_on_cpu=2048):
        columns = tiles[slab].permute(3, 4, 5, 0, 1, 2).reshape(voxels, -1)
        if not part.is_cpu:  # a GPU's slabs are long, and its float32 products may be rounded
            columns = columns.double()
        sums += columns.sum(1)
        gram += columns @ columns.T
    taps = _taps(tiles)
    return sums[taps].sum(0), gram[taps[:, :, None], taps[:, None, :]].sum(0)


def _taps(tiles: Tensor) -> Tensor:
    """Return, as (position in the cell, tap), which voxel of a flattened tile each tap reads."""
    shape = tiles.shape[3:]
    return _windows(torch.arange(shape.numel(), device=tiles.device).view(shape)).reshape(-1, TAPS)


def _windows(tile: Tensor) -> Tensor:
    return tile.unfold(0, 3, 1).unfold(1, 3, 1).unfold(2, 3, 1)


def _patches(rows: Tensor, scratch: Scratch) -> Tensor:
    """Lay rows of tiles out as (row, tap, position in the cell × cell).

    With cells last, the big copy moves long runs. With rows first, each thread keeps to its own rows from
    one operation to the next, and so to its own cache.
    """
    windows = _windows(rows.permute(0, 2, 3, 4, 1).contiguous().movedim(0, 3))
    return scratch.copy_of(windows.permute(3, 5, 6, 7, 0, 1, 2, 4)).view(len(rows), TAPS, -1)


class _PooledConvolution(torch.autograd.Function):
    """A matrix product and a maximum, slab by slab. The backward pass needs one byte for each winner."""

    @staticmethod
    def forward(ctx: Any, tiles: Tensor, kernels: Tensor, keep_winners: bool) -> Tensor:
        row, columns = (tiles.shape[2], len(kernels)), kernels.T.contiguous()
        pooled = tiles.new_empty(*tiles.shape[:2], *row)
        winners = torch.empty_like(pooled, dtype=torch.uint8) if keep_winners else None
        for_patches, for_outputs = Scratch(tiles), Scratch(tiles)
        for slab in slabs(tiles, cells_on_cpu=_CELLS_IN_CACHE):
            patches = _patches(tiles[slab].flatten(0, 1), for_patches)
            outputs = for_outputs.product(patches.mT, columns).view(-1, CELL**3, *row)
            if winners is None:
                torch.amax(outputs, 1, out=pooled[slab].view(-1, *row))
            else:
                _max_over_positions(outputs, pooled[slab].view(-1, *row), winners[slab].view(-1, *row))
        ctx.save_for_backward(tiles, kernels, winners)
        return pooled

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor, None]:
        tiles, kernels, winners = ctx.saved_tensors
        tile_gradient = tiles.new_empty(tiles.shape) if ctx.needs_input_grad[0] else None
        row = gradient.shape[2:]
        total = gradient.new_zeros(TAPS, len(kernels))
        for_patches, for_spread = Scratch(tiles), Scratch(tiles)
        for slab in slabs(tiles, cells_on_cpu=_CELLS_IN_CACHE):
            rows, cells = tiles[slab].flatten(0, 1), gradient[slab].reshape(-1, 1, *row)
            spread = for_spread.empty(len(rows), CELL**3, *row).zero_()
            spread.scatter_(1, winners[slab].view_as(cells).long(), cells)
            total += (_patches(rows, for_patches) @ spread.flatten(1, 2)).sum(0)
            if tile_gradient is not None:
                tile_gradient[slab] = _fold(spread @ kernels, tiles[slab])
        return tile_gradient, total.T, None


def _fold(patches: Tensor, tiles: Tensor) -> Tensor:
    """Add values laid out as (row, position in the cell, cell, tap) into the shape of `tiles`."""
    values = patches.permute(1, 3, 0, 2).reshape(CELL**3 * TAPS, -1)
    columns = values.new_zeros(tiles.shape[3:].numel(), values.shape[1])
    return columns.index_add_(0, _taps(tiles).flatten(), values).T.reshape(tiles.shape)


def _max_over_positions(outputs: Tensor, maxima: Tensor, winners: Tensor) -> None:
    if outputs.is_cpu:
        # Tensor.max is scalar code on a CPU, while the channels-last pool is vectorised.
        values, indices = F.max_pool2d(outputs.movedim(3, 1), (CELL**3, 1), return_indices=True)
        values = values[:, :, 0].mT
        positions = indices[:, :, 0].mT.add(0.5).div_(outputs.shape[2])  # the cast to bytes rounds down
    else:
        values, positions = outputs.max(1)
    maxima.copy_(values)
    winners.copy_(positions)
