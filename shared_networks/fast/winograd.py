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

from shared_networks.fast.tiles import CELL, TILE, slabs

_POINTS = (0.0, 1.0, -1.0, 2.0)  # and infinity
_CELLS_IN_CACHE = 160


def winograd_convolution(volume: Tensor, weight: Tensor) -> Tensor:
    """Convolve (D, H, W, inputs) with a Conv3d weight, to (D, H, W, outputs)."""
    return _Convolution.apply(volume, weight)


class _Transforms(NamedTuple):
    depth: Tensor  # (5, 5), for a tile's first axis
    plane: Tensor  # (25, 25), for its other two
    kernel: Tensor  # (125, 27)
    output: Tensor  # (27, 125)


@cache
def _transforms(dtype: torch.dtype) -> _Transforms:
    """Derive the matrices from polynomial evaluation at five points, and its inverse."""

    def evaluation(terms: int) -> Tensor:
        rows = [[point**power for power in range(terms)] for point in _POINTS]
        return torch.tensor([*rows, [0.0] * (terms - 1) + [1.0]], dtype=torch.float64)

    tile = torch.linalg.inv(evaluation(TILE)).T.contiguous()
    line = evaluation(CELL)
    cube = torch.kron(line, torch.kron(line, line))
    return _Transforms(*(m.to(dtype).contiguous() for m in (tile, torch.kron(tile, tile), cube, cube.T)))


def _cells(volume: Tensor) -> Tensor:
    """View (D, H, W, C), each a multiple of 3, as (cells deep, cells high, cells wide, C, 3, 3, 3)."""
    return volume.unfold(0, CELL, CELL).unfold(1, CELL, CELL).unfold(2, CELL, CELL)


def _transformed_tiles(volume: Tensor, cells: Tensor) -> Iterator[tuple[tuple[int, slice], Tensor]]:
    """Yield the index of each slab of `cells`, and its input tiles as (125, cells, C) in Winograd's basis."""
    transforms = _transforms(volume.dtype)
    channels = volume.shape[-1]
    depth, height, width = volume.shape[:3]
    planes = volume.new_zeros(TILE, cells.shape[1] * CELL + 2, cells.shape[2] * CELL + 2, channels)
    tiles = planes.unfold(1, TILE, CELL).unfold(2, TILE, CELL).permute(0, 4, 5, 1, 2, 3)
    for plane in range(len(cells)):
        # Leaving out the transform's columns for the planes beyond the volume pads it with zeros.
        top = plane * CELL - 1
        first, last = max(top, 0), min(top + TILE, depth)
        mixed = transforms.depth[:, first - top : last - top] @ volume[first:last].flatten(1)
        planes[:, 1 : height + 1, 1 : width + 1] = mixed.view(TILE, height, width, channels)
        for _, rows in slabs(cells[:1], cells_on_cpu=_CELLS_IN_CACHE):
            gathered = tiles[:, :, :, rows].reshape(TILE, TILE**2, -1)
            yield (plane, rows), (transforms.plane @ gathered).view(TILE**3, -1, channels)


def _convolve(volume: Tensor, weight: Tensor) -> Tensor:
    transforms = _transforms(volume.dtype)
    outputs, inputs = weight.shape[:2]
    kernels = (transforms.kernel @ weight.permute(2, 3, 4, 1, 0).reshape(27, -1)).view(-1, inputs, outputs)
    depth, height, width = volume.shape[:3]
    result = volume.new_empty(*(size + -size % CELL for size in (depth, height, width)), outputs)
    cells = _cells(result)
    for slab, tiles in _transformed_tiles(volume, cells):
        target = cells[slab].permute(3, 4, 5, 0, 1, 2)
        target.copy_((transforms.output @ torch.bmm(tiles, kernels).flatten(1)).view(target.shape))
    return result[:depth, :height, :width]


def _weight_gradient(volume: Tensor, gradient: Tensor) -> Tensor:
    transforms = _transforms(volume.dtype)
    inputs, outputs = volume.shape[-1], gradient.shape[-1]
    total = volume.new_zeros(TILE**3, inputs, outputs)
    depth, height, width = gradient.shape[:3]
    cells = _cells(F.pad(gradient, (0, 0, 0, -width % CELL, 0, -height % CELL, 0, -depth % CELL)))
    for slab, tiles in _transformed_tiles(volume, cells):
        spread = transforms.output.T @ cells[slab].permute(3, 4, 5, 0, 1, 2).reshape(CELL**3, -1)
        total.baddbmm_(tiles.mT, spread.view(TILE**3, -1, outputs))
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
