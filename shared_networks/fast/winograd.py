"""A padded 3³ convolution by Winograd's F(3³, 3³): 125 products for each cell of 27 outputs, in place of 729.

It pays where multiplications are the limit, which is on a CPU in float32. See Lavin and Gray, "Fast
Algorithms for Convolutional Neural Networks" (2016).
"""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from shared_networks.fast.tiles import CELL, TILE, Scratch, slabs

_POINTS = (0.0, 1.0, -1.0, 2.0)  # and infinity
_CELLS_IN_CACHE = 160

_Slab = tuple[int, slice]  # a plane of cells, and some of its rows


def winograd_convolution(volume: Tensor, weight: Tensor) -> Tensor:
    """Convolve (D, H, W, inputs) with a Conv3d weight, to (D, H, W, outputs)."""
    return _Convolution.apply(volume, weight)


def winograd_pool(volume: Tensor, weight: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return `pool_with_moments` of the convolution, without gradients and without storing it.

    A cell is the pool's window, so each slab is reduced while it is in the cache.
    """
    shape, channels = volume.shape[:3], len(weight)
    pooled = volume.new_empty(*(_whole_cells(size) // CELL for size in shape), channels)
    sums = volume.new_zeros(2, channels, dtype=torch.float64)
    for (plane, rows), outputs in _output_cells(volume, weight):
        pooled[plane, rows] = outputs.flatten(0, 2).amax(0)
        # The last cell on an axis may reach past the volume.
        bottom = (rows.start + outputs.shape[3]) * CELL
        outputs[shape[0] - plane * CELL :] = 0
        outputs[:, shape[1] - bottom + CELL :, :, -1] = 0
        outputs[:, :, (shape[2] - 1) % CELL + 1 :, :, -1] = 0
        voxels = outputs.view(CELL**3, -1)
        sums[0] += voxels.sum(0).view(-1, channels).sum(0)
        sums[1] += voxels.square_().sum(0).view(-1, channels).sum(0)
    mean, mean_square = sums / shape.numel()
    variance = (mean_square - mean.square()).clamp_min(0)
    deep, high, wide = (size // CELL for size in shape)
    return pooled[:deep, :high, :wide], mean.to(volume.dtype), variance.to(volume.dtype)


class _Transforms(NamedTuple):
    depth: Tensor  # (5, 5), for a tile's first axis
    plane: Tensor  # (25, 25), for its other two
    kernel: Tensor  # (125, 27)
    output_depth: Tensor  # (3, 5)
    output_plane: Tensor  # (9, 25)


@cache
def _transforms(dtype: torch.dtype) -> _Transforms:
    """Derive the matrices from polynomial evaluation at five points, and its inverse."""

    def evaluation(terms: int) -> Tensor:
        rows = [[point**power for power in range(terms)] for point in _POINTS]
        return torch.tensor([*rows, [0.0] * (terms - 1) + [1.0]], dtype=torch.float64)

    tile = torch.linalg.inv(evaluation(TILE)).T.contiguous()
    line = evaluation(CELL)
    square = torch.kron(line, line)
    matrices = (tile, torch.kron(tile, tile), torch.kron(line, square), line.T, square.T)
    return _Transforms(*(matrix.to(dtype).contiguous() for matrix in matrices))


def _whole_cells(size: int) -> int:
    return size + -size % CELL


def _cells(volume: Tensor) -> Tensor:
    """View (D, H, W, C), each a multiple of 3, as (cells deep, cells high, cells wide, C, 3, 3, 3)."""
    return volume.unfold(0, CELL, CELL).unfold(1, CELL, CELL).unfold(2, CELL, CELL)


def _transformed_tiles(volume: Tensor) -> Iterator[tuple[_Slab, Tensor]]:
    """Yield each slab of cells, and its input tiles as (125, cells, C) in Winograd's basis."""
    transforms = _transforms(volume.dtype)
    depth, height, width, channels = volume.shape
    planes = volume.new_zeros(TILE, _whole_cells(height) + 2, _whole_cells(width) + 2, channels)
    tiles = planes.unfold(1, TILE, CELL).unfold(2, TILE, CELL)
    first_pass, second_pass = Scratch(volume), Scratch(volume)
    for plane, top in enumerate(range(-1, depth - 1, CELL)):
        # Leaving out the transform's columns for the planes beyond the volume pads it with zeros.
        first, last = max(top, 0), min(top + TILE, depth)
        mixed = first_pass.product(
            transforms.depth[:, first - top : last - top], volume[first:last].flatten(1)
        )
        planes[:, 1 : height + 1, 1 : width + 1] = mixed.view(TILE, height, width, channels)
        for _, rows in slabs(tiles[:1], cells_on_cpu=_CELLS_IN_CACHE):
            gathered = first_pass.copy_of(tiles[:, rows].permute(0, 4, 5, 1, 2, 3)).view(TILE, TILE**2, -1)
            yield (plane, rows), second_pass.product(transforms.plane, gathered).view(TILE**3, -1, channels)


def _output_cells(volume: Tensor, weight: Tensor) -> Iterator[tuple[_Slab, Tensor]]:
    """Yield each slab of cells, and its output as (3, 3, 3, cells high, cells wide, C)."""
    transforms = _transforms(volume.dtype)
    outputs, inputs = weight.shape[:2]
    kernels = (transforms.kernel @ weight.permute(2, 3, 4, 1, 0).reshape(27, -1)).view(-1, inputs, outputs)
    shape = (CELL, CELL, CELL, -1, _whole_cells(volume.shape[2]) // CELL, outputs)
    first_pass, second_pass = Scratch(volume), Scratch(volume)
    for slab, tiles in _transformed_tiles(volume):
        products = first_pass.product(tiles, kernels).view(TILE, TILE**2, -1)
        planes = second_pass.product(transforms.output_plane, products).view(TILE, -1)
        yield slab, first_pass.product(transforms.output_depth, planes).view(shape)


def _convolve(volume: Tensor, weight: Tensor) -> Tensor:
    depth, height, width = volume.shape[:3]
    result = volume.new_empty(*map(_whole_cells, (depth, height, width)), len(weight))
    for slab, outputs in _output_cells(volume, weight):
        _cells(result)[slab].permute(3, 4, 5, 0, 1, 2).copy_(outputs)
    return result[:depth, :height, :width]


def _weight_gradient(volume: Tensor, gradient: Tensor) -> Tensor:
    transforms = _transforms(volume.dtype)
    inputs, outputs = volume.shape[-1], gradient.shape[-1]
    total = volume.new_zeros(TILE**3, inputs, outputs)
    depth, height, width = gradient.shape[:3]
    cells = _cells(F.pad(gradient, (0, 0, 0, -width % CELL, 0, -height % CELL, 0, -depth % CELL)))
    gathered, spread = Scratch(volume), Scratch(volume)
    for slab, tiles in _transformed_tiles(volume):
        columns = gathered.copy_of(cells[slab].permute(3, 4, 5, 0, 1, 2)).view(CELL**3, -1)
        total.baddbmm_(tiles.mT, spread.product(transforms.kernel, columns).view(TILE**3, -1, outputs))
    return (transforms.kernel.T @ total.flatten(1)).view(3, 3, 3, inputs, outputs).permute(4, 3, 0, 1, 2)


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, volume: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(volume, weight)
        return _convolve(volume, weight)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        volume, weight = ctx.saved_tensors
        return _convolve(gradient, weight.flip(2, 3, 4).transpose(0, 1)), _weight_gradient(volume, gradient)
