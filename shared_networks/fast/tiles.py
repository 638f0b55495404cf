"""Cut a volume into the tiles that a 3³ convolution needs for each 3³ cell of its output."""

from collections.abc import Iterator

import torch
from torch import Tensor

CELL = 3
TILE = CELL + 2


def tiles_of(padded: Tensor) -> Tensor:
    """View (D, H, W, ...) as (cells deep, cells high, cells wide, ..., 5, 5, 5), without partial cells."""
    return padded.unfold(0, TILE, CELL).unfold(1, TILE, CELL).unfold(2, TILE, CELL)


def slabs(tiles: Tensor, *, cells_on_cpu: int) -> Iterator[tuple[slice, slice]]:
    """Index the first two axes in pieces that stay in a CPU's cache, or that keep a GPU busy."""
    deep, high, wide = tiles.shape[:3]
    cells = cells_on_cpu if tiles.is_cpu else 32_768
    planes = max(1, cells // (high * wide))
    pieces = -(-high * wide // cells)
    rows = -(-high // pieces)
    for plane in range(0, deep, planes):
        for row in range(0, high, rows):
            yield slice(plane, plane + planes), slice(row, row + rows)


class Scratch:
    """Memory that every slab reuses. The allocator would return it to the system and fault it in again."""

    def __init__(self, like: Tensor) -> None:
        self._memory = like.new_empty(0)

    def empty(self, *shape: int) -> Tensor:
        return self._memory.resize_(shape)

    def copy_of(self, tensor: Tensor) -> Tensor:
        return self.empty(*tensor.shape).copy_(tensor)

    def product(self, left: Tensor, right: Tensor) -> Tensor:
        """Return `left @ right`, where either may be a batch of matrices."""
        batch = left.shape[:-2] or right.shape[:-2]
        return torch.matmul(left, right, out=self.empty(*batch, left.shape[-2], right.shape[-1]))
