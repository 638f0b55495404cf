import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from admri.errors import InputError
from admri.evaluation.metrics import Sweep, auc, checked
from admri.evaluation.threshold import youden_threshold

# Tenths, so that scores tie with each other and with the threshold.
tenths = st.integers(0, 10).map(lambda number: number / 10)
scans = st.tuples(st.integers(0, 1), tenths, st.floats(0.01, 5))


@given(st.lists(scans, max_size=30), tenths, tenths, tenths)
def test_weighted_metrics_match_scikit_learn(reference_metrics, rows, negative, positive, threshold):
    labels, scores, weights = np.array([(0, negative, 1), (1, positive, 2), *rows]).T
    both = np.stack([np.ones_like(weights), weights])

    ours = Sweep.over(*checked(labels, scores), weights=both).metrics(threshold)

    for row, weighting in enumerate(both):
        expected = reference_metrics(labels, scores, threshold, sample_weight=weighting)
        assert {name: values[row] for name, values in ours.items()} == pytest.approx(expected, nan_ok=True)


def test_auc_takes_logits_and_counts_a_tie_as_half():
    value = auc([0, 0, 1, 1], [-3.0, 2.0, 2.0, 7.0])
    assert value == 3.5 / 4
    assert type(value) is float


@pytest.mark.parametrize("statistic", [auc, youden_threshold])
@pytest.mark.parametrize(
    ("labels", "scores", "message"),
    [
        ([0, 1], [np.nan, np.nan], "2 of 2 scores are not finite"),
        ([0, 1], [0.2, np.inf], "1 of 2 scores are not finite"),
        ([1, 1], [0.2, 0.7], "Both classes are needed"),
        ([0, 2], [0.2, 0.7], "must be 0 or 1, got 2"),
        ([0, 1], [[0.8, 0.2], [0.3, 0.7]], "one score for each label"),
        ([], [], "No scan was scored"),
    ],
)
def test_unusable_input_is_refused(statistic, labels, scores, message):
    with pytest.raises(InputError, match=message):
        statistic(labels, scores)


def test_what_training_imports_stays_light():
    code = "import sys, admri.evaluation.threshold, admri.evaluation.study; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"matplotlib", "pandas", "sklearn", "torch"} & set(loaded.split())
