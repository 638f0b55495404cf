"""Choose the decision threshold from validation scores."""

import numpy as np
from numpy.typing import ArrayLike

from admri.evaluation.metrics import Sweep, check_probabilities, checked


def youden_threshold(labels: ArrayLike, probabilities: ArrayLike) -> float:
    """Return the threshold that maximises sensitivity + specificity; a scan at or above it is positive.

    It lies midway between two neighbouring scores, never on one, so that rounding on other hardware does not
    flip a scan. Of equally good gaps, the one with sensitivity nearest to specificity wins, then the widest.
    The gaps from the scores out to 0 and to 1 compete too, and win only if every other is worse than chance.

    Raises:
        ScoreError: If a probability is not finite or lies outside [0, 1], or a class is missing.

    Example:
        >>> youden_threshold([0, 0, 1, 1], [0.125, 0.25, 0.5, 0.75])
        0.375
    """
    sweep = Sweep.over(*checked(labels, probabilities, both_classes=True))
    check_probabilities(sweep.scores)
    upper, lower = np.r_[1.0, sweep.scores], np.r_[sweep.scores, 0.0]
    middle = (upper + lower) / 2
    has_room = (lower < middle) & (middle < upper)

    # Both rates are scaled to whole numbers, so that equally good gaps tie exactly.
    positives, negatives = sweep.true_positives[-1], sweep.false_positives[-1]
    sensitivity = sweep.true_positives * negatives
    specificity = (negatives - sweep.false_positives) * positives
    # Calibrating on very few scans makes gaps that are equally wide but for rounding, which must not decide.
    width = (upper - lower).round(6)
    worst_first = np.lexsort((width, -np.abs(sensitivity - specificity), sensitivity + specificity, has_room))
    return float(middle[worst_first[-1]])
