"""Texture features of grey-level co-occurrence matrices (GLCM), as PyRadiomics defines them."""

import torch
from torch import Tensor
from torch.nn import functional as F


def glcm_features(volume: Tensor, mask: Tensor, grey_levels: int) -> dict[str, Tensor]:
    """Return the 24 features by their PyRadiomics names, in float64, each averaged over 13 directions.

    Args:
        volume: Intensities on three axes.
        mask: The voxels that count. Two of them must be neighbours in each direction.
        grey_levels: Equal bins between the masked extremes: PyRadiomics's `binCount`. Its default, a bin
            width of 25, would give an image that runs from 0 to 1 a single level.
    """
    joint = _co_occurrences(_grey_levels(volume, mask, grey_levels), grey_levels)
    i = torch.arange(1, grey_levels + 1, dtype=joint.dtype, device=joint.device)[:, None]
    j = i.t()
    gap = (i - j).abs()

    # The matrices are symmetric, so rows and columns share their marginal, mean and variance.
    marginal = joint.sum(2)
    mean = _expected(joint, i)
    deviation = i - mean[:, None, None]
    variance = _expected(joint, deviation**2)
    covariance = _expected(joint, deviation * deviation.transpose(1, 2))
    cluster = deviation + deviation.transpose(1, 2)
    mean_gap = _expected(joint, gap)
    joint_entropy, marginal_entropy = _entropy(joint.flatten(1)), _entropy(marginal)
    information = (2 * marginal_entropy - joint_entropy).clamp(min=0)
    is_flat = marginal_entropy < 1e-12

    by_direction = {
        "Autocorrelation": _expected(joint, i * j),
        "ClusterProminence": _expected(joint, cluster**4),
        "ClusterShade": _expected(joint, cluster**3),
        "ClusterTendency": _expected(joint, cluster**2),
        "Contrast": _expected(joint, gap**2),
        "Correlation": (covariance / variance).masked_fill(is_flat, 1),
        "DifferenceAverage": mean_gap,
        "DifferenceEntropy": _entropy(_distribution(joint, gap)),
        "DifferenceVariance": _expected(joint, (gap - mean_gap[:, None, None]) ** 2),
        "Id": _expected(joint, 1 / (1 + gap)),
        "Idm": _expected(joint, 1 / (1 + gap**2)),
        "Idmn": _expected(joint, 1 / (1 + (gap / grey_levels) ** 2)),
        "Idn": _expected(joint, 1 / (1 + gap / grey_levels)),
        "Imc1": (-information / marginal_entropy).masked_fill(is_flat, 0),
        "Imc2": (1 - torch.exp(-2 * information)).sqrt(),
        "InverseVariance": _expected(joint, (1 / gap**2).masked_fill(gap == 0, 0)),
        "JointAverage": mean,
        "JointEnergy": _expected(joint, joint),
        "JointEntropy": joint_entropy,
        "MCC": _maximal_correlation(joint, marginal).masked_fill(is_flat, 1),
        "MaximumProbability": joint.amax((1, 2)),
        "SumAverage": 2 * mean,
        "SumEntropy": _entropy(_distribution(joint, i + j)),
        "SumSquares": variance,
    }
    return {name: values.mean() for name, values in by_direction.items()}


def _grey_levels(volume: Tensor, mask: Tensor, count: int) -> Tensor:
    """Return levels from 1 to `count` inside the mask, and 0 outside."""
    values = volume.double()
    lowest, highest = values.where(mask, values.max()).min(), values.where(mask, values.min()).max()
    share = (values - lowest) / (highest - lowest).clamp(min=1e-300)
    return ((share * count).clamp(0, count - 1).long() + 1) * mask


def _co_occurrences(levels: Tensor, count: int) -> Tensor:
    """Return the probability of each pair of levels among neighbours, as (13, count, count)."""
    # With a border of zeros, every neighbour lies a fixed step away in the flattened volume.
    padded = F.pad(levels, [1, 1, 1, 1, 1, 1])
    row, plane = padded.shape[2], padded.shape[1] * padded.shape[2]
    flat = padded.flatten()
    inside = flat.nonzero()[:, 0]
    first = flat[inside] * (count + 1)
    matrices = []
    for cell in range(14, 27):  # the cells of a 3×3×3 cube after its centre: one of each opposite pair
        step = (cell // 9 - 1) * plane + (cell // 3 % 3 - 1) * row + cell % 3 - 1
        pairs = first + flat.index_select(0, inside + step)
        matrices.append(torch.bincount(pairs, minlength=(count + 1) * (count + 1)))
    counts = torch.stack(matrices).view(13, count + 1, count + 1)[:, 1:, 1:].double()
    counts = counts + counts.transpose(1, 2)
    return counts / counts.sum((1, 2), keepdim=True).clamp(min=1)


def _expected(joint: Tensor, values: Tensor) -> Tensor:
    return (joint * values).sum((1, 2))


def _distribution(joint: Tensor, values: Tensor) -> Tensor:
    """Return the probability of each whole number that `values` gives to the pairs of levels."""
    totals = joint.new_zeros(len(joint), 2 * joint.shape[1] + 1)
    return totals.index_add(1, values.flatten().long(), joint.flatten(1))


def _entropy(probabilities: Tensor) -> Tensor:
    return -(probabilities * probabilities.clamp(min=1e-300).log2()).sum(1)


def _maximal_correlation(joint: Tensor, marginal: Tensor) -> Tensor:
    # The definition's matrix Q is similar to the square of this symmetric one, whose eigenvalues are stable.
    scale = marginal.rsqrt().masked_fill(marginal == 0, 0)
    eigenvalues = torch.linalg.eigvalsh(joint * scale[:, :, None] * scale[:, None, :])
    return eigenvalues.abs().topk(2).values[:, 1]
