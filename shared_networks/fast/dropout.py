"""Dropout whose masks cost a CPU a quarter of the random numbers."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_LEVELS = 2**16


class Dropout(nn.Dropout):
    """Cuts each 64-bit draw into four. The probability is thus rounded, to a multiple of 1/65536."""

    def forward(self, input: Tensor, fast: bool = False) -> Tensor:
        if not torch.jit.is_scripting():  # noqa: SIM102
            if fast and self.training and input.is_cpu and 0 < self.p < 0.999:
                return input * self._mask(input)
        return F.dropout(input, self.p, self.training)

    @torch.jit.unused
    def _mask(self, like: Tensor) -> Tensor:
        dropped, count = round(self.p * _LEVELS), like.numel()
        draws = torch.empty(-(-count // 4), dtype=torch.int64).random_(-(2**63), None)
        is_kept = draws.view(torch.int16)[:count].view(like.shape).ge_(dropped - _LEVELS // 2)
        return is_kept.to(like.dtype).mul_(_LEVELS / (_LEVELS - dropped))
