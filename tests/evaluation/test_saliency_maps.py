import numpy as np
import pytest
import torch
from nibabel.affines import apply_affine, from_matvec
from scipy.spatial.transform import Rotation
from torch import nn

from admri.evaluation.saliency import in_native_space, saliency_map
from admri.scans import Volume
from shared_networks import CVVT, AtlasNiT, ConvNet3D4, NiT, ViT
from shared_networks.forest import RadiomicsForest
from shared_networks.voxel_linear import VoxelLinear

AFFINE = from_matvec(2 * np.eye(3), [-40, -50, -30])


def noise(shape):
    return Volume(np.random.default_rng(0).random(shape, dtype=np.float32), AFFINE)


def peak(volume):
    return np.unravel_index(volume.data.argmax(), volume.data.shape)


class Probe(nn.Module):
    """The probability depends on one voxel. Both logits depend far more on another, which cancels."""

    def __init__(self, *, differentiable):
        super().__init__()
        self.differentiable = differentiable

    def forward(self, scans):
        scans = scans if self.differentiable else scans.detach()
        shared = 100 * scans[:, 0, 8, 8, 8]
        return torch.stack([shared, shared + scans[:, 0, 24, 8, 40]], dim=1)


@pytest.mark.parametrize(("differentiable", "method"), [(True, "gradient"), (False, "occlusion")])
def test_the_map_finds_what_moves_the_probability(differentiable, method):
    saliency = saliency_map(Probe(differentiable=differentiable), noise((32, 32, 48)))
    assert saliency.method == method
    assert saliency.volume.data.mean() == pytest.approx(1)
    assert saliency.volume.data[16:, :16, 32:].sum() > 0.85 * saliency.volume.data.sum()


NETWORKS = {
    ConvNet3D4: {"input_size": (81, 82, 163), "channels": (2, 2, 2, 2)},
    CVVT: {"input_size": (85, 104, 90)},
    NiT: {"input_size": (32, 32, 40), "layers": 2, "heads": 2},
    ViT: {"input_size": (32, 32, 48), "size": "tiny"},
    AtlasNiT: {"input_size": (32, 32, 40), "tokens": 20, "layers": 1},
    VoxelLinear: {"input_size": (16, 16, 20)},
}


@pytest.mark.parametrize("kind", NETWORKS)
def test_the_fast_path_gives_the_plain_paths_map_and_the_network_is_left_as_it_was(kind):
    torch.manual_seed(0)
    network = kind(**NETWORKS[kind])
    nn.init.normal_(network.head.weight)  # AtlasNiT's starts at zero
    scan = noise(network.input_size)
    fast = saliency_map(network, scan)
    network.fast = False
    plain = saliency_map(network, scan).volume.data
    assert fast.method == "gradient"
    assert plain.std() > 0.01
    np.testing.assert_allclose(fast.volume.data, plain, atol=0.005 * plain.max())
    assert network.training
    assert all(parameter.requires_grad and parameter.grad is None for parameter in network.parameters())


def test_a_forest_whose_vote_nothing_changes_gets_an_empty_occlusion_map():
    saliency = saliency_map(RadiomicsForest(input_size=(16, 16, 32), trees=2), noise((16, 16, 32)))
    assert saliency.method == "occlusion"
    assert not saliency.volume.data.any()


def test_a_native_map_puts_the_peak_at_the_same_place_in_the_head():
    template = saliency_map(Probe(differentiable=True), noise((32, 32, 48))).volume
    to_scan = from_matvec(0.9 * Rotation.from_euler("xz", [15, 8], degrees=True).as_matrix(), [5, 20, -12])
    sagittal_slices = from_matvec(np.array([[0, 0, -1.5], [1, 0, 0], [0, -1, 0]]), [50, -60, 60])
    raw = Volume(np.zeros((90, 100, 70), np.float32), sagittal_slices)

    native = in_native_space(template, raw, to_scan)

    assert native.data.shape == raw.data.shape
    expected = apply_affine(to_scan @ AFFINE, peak(template))
    assert apply_affine(native.affine, peak(native)) == pytest.approx(expected, abs=1.5)
