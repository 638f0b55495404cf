import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from admri.errors import InputError
from admri.evaluation.threshold import youden_threshold

probability = st.integers(1, 19).map(lambda number: number / 20)


@given(st.lists(probability, min_size=1), st.lists(probability, min_size=1))
def test_no_threshold_has_a_higher_youden_index(negatives, positives):
    def index(threshold):
        return np.mean(np.array(positives) >= threshold) - np.mean(np.array(negatives) >= threshold)

    threshold = youden_threshold([0] * len(negatives) + [1] * len(positives), negatives + positives)

    assert index(threshold) == pytest.approx(max(map(index, negatives + positives)))
    assert threshold not in negatives + positives
    assert 0 < threshold < 1


@pytest.mark.parametrize(
    ("labels", "probabilities", "expected"),
    [
        pytest.param([0, 0, 1, 1], [0.1, 0.2, 0.6, 0.9], 0.4, id="separated"),
        pytest.param([0, 1], [0.0, 1.0], 0.5, id="saturated"),
        pytest.param([1, 0], [0.0, 1.0], 0.5, id="saturated and inverted"),
        pytest.param([0, 1, 0, 1, 0, 1], [0.0, 0.4, 0.45, 0.55, 0.6, 1.0], 0.5, id="tie: most balanced"),
        pytest.param([0, 1, 0, 1], [0.1, 0.2, 0.3, 0.9], 0.6, id="tie: wider gap above"),
        pytest.param([0, 1, 0, 1], [0.1, 0.7, 0.8, 0.9], 0.4, id="tie: wider gap below"),
        pytest.param([0, 1, 0, 1], [0.4, 0.4, 0.5, 0.5], 0.45, id="chance"),
        pytest.param([0, 1], [0.3, 0.3], 0.65, id="constant and low"),
        pytest.param([0, 1], [1.0, 1.0], 0.5, id="constant and saturated"),
    ],
)
def test_threshold_sits_midway_in_the_best_gap(labels, probabilities, expected):
    threshold = youden_threshold(labels, np.array(probabilities, dtype=np.float32))
    assert threshold == pytest.approx(expected)
    assert type(threshold) is float


def test_logits_are_refused():
    with pytest.raises(InputError, match=r"in \[0, 1\], got -2 to 3"):
        youden_threshold([0, 1], [-2.0, 3.0])
