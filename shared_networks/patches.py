"""Turn a scan into tokens by cutting it into cubes."""

from collections.abc import Sequence
from math import prod

from torch import Tensor, nn

from shared_networks.base import SettingsError


class PatchEmbedding(nn.Module):
    """One linear map of each non-overlapping cube; a matrix product is faster than a strided convolution."""

    def __init__(self, input_size: Sequence[int], *, patch_size: int, width: int) -> None:
        super().__init__()
        if any(size % patch_size for size in input_size):
            raise SettingsError(
                f"The patch size, {patch_size}, must divide each axis of {tuple(input_size)}."
            )
        self.patch_size = patch_size
        self.grid = [size // patch_size for size in input_size]
        self.tokens = prod(self.grid)
        self.linear = nn.Linear(patch_size**3, width)

    def forward(self, scans: Tensor) -> Tensor:
        size = self.patch_size
        cubes = scans.reshape(-1, self.grid[0], size, self.grid[1], size, self.grid[2], size)
        return self.linear(cubes.permute(0, 1, 3, 5, 2, 4, 6).flatten(4).flatten(1, 3))
