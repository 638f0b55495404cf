"""ConvNet3D-4's fast path against the plain layers in float64."""

import copy
import os
import subprocess
import sys

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from shared_networks import ConvNet3D4
from shared_networks.fast.first_block import pool_first_block
from shared_networks.fast.pooling import pool_with_moments
from shared_networks.fast.winograd import winograd_convolution, winograd_pool

shapes = st.tuples(*[st.integers(3, 14)] * 3)


def randn(*shape):
    return torch.randn(*shape, dtype=torch.float64)


def convolve(volume, weight):
    return F.conv3d(volume.movedim(-1, 0), weight, padding=1).movedim(0, -1)


def pool_and_moments(volume):
    pooled = F.max_pool3d(volume.movedim(-1, 0), 3).movedim(0, -1)
    return pooled, volume.mean((0, 1, 2)), volume.var((0, 1, 2), correction=0)


def assert_same_function(actual, expected, inputs):
    weights = [torch.randn_like(output) for output in expected]
    torch.testing.assert_close(
        (actual, torch.autograd.grad(actual, inputs, weights)),
        (expected, torch.autograd.grad(expected, inputs, weights)),
        rtol=1e-9,
        atol=1e-9,
    )


@given(shapes)
def test_first_block(shape):
    torch.manual_seed(0)
    scan, weight = (randn(*shape) + 3).requires_grad_(), randn(5, 1, 3, 3, 3).requires_grad_()
    expected = pool_and_moments(convolve(scan[..., None], weight))
    assert_same_function(pool_first_block(scan, weight), expected, [scan, weight])


@given(shapes)
def test_pooling(shape):
    torch.manual_seed(0)
    volume = randn(*shape, 4).requires_grad_()
    assert_same_function(pool_with_moments(volume), pool_and_moments(volume), [volume])


@given(shapes | st.just((4, 50, 41)))
def test_winograd(shape):
    torch.manual_seed(0)
    inputs = [randn(*shape, 3).requires_grad_(), randn(5, 3, 3, 3, 3).requires_grad_()]
    assert_same_function((winograd_convolution(*inputs),), (convolve(*inputs),), inputs)
    with torch.no_grad():
        torch.testing.assert_close(
            winograd_pool(*inputs), pool_and_moments(convolve(*inputs)), rtol=1e-9, atol=1e-9
        )


def awkward_case(size=(83, 91, 85), channels=(12, 20, 24, 40), batch=2, **options):
    """Negative scales, a constant background that ties in the pool, and sizes that 3 does not divide."""
    torch.manual_seed(0)
    network = ConvNet3D4(input_size=size, channels=channels, embedding_size=16, **options)
    for block in network.blocks:
        torch.nn.init.normal_(block.norm.weight)
        torch.nn.init.normal_(block.norm.bias, std=0.3)
    scans = torch.rand(batch, 1, *size)
    scans[:, :, :30] = 0
    scans[:, :, :, 60:] = 0.25
    return network, scans


def logits_and_gradients(network, scans):
    torch.manual_seed(1)
    logits = network(scans)
    labels = torch.arange(len(scans), device=scans.device) % 2
    gradients = torch.autograd.grad(F.cross_entropy(logits, labels), list(network.parameters()))
    return [tensor.detach().cpu().double() for tensor in (logits, *gradients)]


def reference(network, scans):
    plain = copy.deepcopy(network).double()
    plain.fast = False
    return logits_and_gradients(plain, scans.double())


def relative_errors(actual, expected):
    return [float((a - e).norm() / e.norm()) for a, e in zip(actual, expected, strict=True)]


@pytest.fixture(scope="module", params=["training", "inference"])
def case(request):
    network, scans = awkward_case()
    network.train(request.param == "training")
    return network, scans, reference(network, scans)


def test_whole_network_in_float64(case):
    network, scans, expected = case
    actual = logits_and_gradients(copy.deepcopy(network).double(), scans.double())
    assert max(relative_errors(actual, expected)) < 1e-9


def test_whole_network_without_gradients(case):
    network, scans, expected = case
    with torch.no_grad():
        torch.manual_seed(1)
        assert relative_errors([network(scans).double()], expected[:1])[0] < 1e-4


def test_whole_network_in_float32(case):
    network, scans, expected = case
    logits, *gradients = relative_errors(logits_and_gradients(network, scans), expected)
    assert logits < 1e-4
    assert max(gradients) < 1e-3


def test_mixed_precision_stays_close(case):
    network, scans, expected = case
    with torch.autocast("cpu", torch.bfloat16):
        torch.manual_seed(1)
        network = copy.deepcopy(network)
        logits = network(scans).float()
    F.cross_entropy(logits, torch.arange(2)).backward()
    torch.testing.assert_close(
        logits.detach().cpu().double().softmax(1), expected[0].softmax(1), atol=0.01, rtol=0
    )
    for parameter, gradient in zip(network.parameters(), expected[1:], strict=True):
        assert F.cosine_similarity(parameter.grad.cpu().double().flatten(), gradient.flatten(), dim=0) > 0.9


def test_batch_norm_in_training_and_after_it():
    fast, scans = awkward_case(channels=(12, 12, 12, 12), norm="batch")
    plain = copy.deepcopy(fast.double())
    plain.fast = False
    for training in (True, False):
        results = [logits_and_gradients(network.train(training), scans.double()) for network in (fast, plain)]
        assert max(relative_errors(*results)) < 1e-9
        torch.testing.assert_close(fast.state_dict(), plain.state_dict())


def test_a_block_that_loses_every_channel():
    network, scans = awkward_case(channels=(2, 2, 2, 2), batch=1, dropout=0.999)
    actual = logits_and_gradients(copy.deepcopy(network).double(), scans.double())
    torch.testing.assert_close(actual, reference(network, scans))


@pytest.mark.cuda
@pytest.mark.parametrize("norm", ["instance", "batch"])
@pytest.mark.parametrize("training", [True, False])
def test_a_gpu_in_float64(norm, training):
    network, scans = (part.cuda().double() for part in awkward_case(norm=norm))
    expected = reference(network.train(training), scans)
    assert max(relative_errors(logits_and_gradients(network, scans), expected)) < 1e-9


@pytest.mark.cuda
@pytest.mark.parametrize("norm", ["instance", "batch"])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_mixed_precision_on_a_gpu_is_as_close_as_the_plain_layers(norm, dtype):
    network, scans = (part.cuda() for part in awkward_case(norm=norm, channels=(136, 72, 24, 40)))
    errors = {True: [], False: []}
    for seed in range(12):  # one scan's error is luck: a pool's winner may change in a late block
        torch.manual_seed(seed)
        noisy, network.fast = scans * torch.rand_like(scans), False
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            expected = logits_and_gradients(network, noisy)
        for network.fast in errors:
            with torch.autocast("cuda", dtype):
                errors[network.fast].append(relative_errors(logits_and_gradients(network, noisy), expected))
    fast, plain = (torch.tensor(each).mean(0) for each in errors.values())
    assert fast.mean() < 1.25 * plain.mean()
    assert fast.max() < 1.5 * plain.max()


@pytest.mark.cuda
@pytest.mark.parametrize("kernel", ["first_block", "pooling", "activation"])
@pytest.mark.parametrize(("shape", "channels"), [((3, 4, 5), 5), ((40, 35, 51), 136)])
def test_a_triton_kernel(kernel, shape, channels):
    from shared_networks.fast.cuda import activation, first_block, pooling

    torch.manual_seed(0)
    scan, volume = (torch.rand(*shape, *more, device="cuda").half() for more in ((), (channels,)))
    weight = torch.randn(channels, 1, 3, 3, 3, device="cuda").half().float()
    fast, plain, inputs = {
        "first_block": (
            lambda weight: first_block.pool_first_block(scan, weight),
            lambda weight: pool_and_moments(convolve(scan.double()[..., None], weight)),
            [weight],
        ),
        "pooling": (pooling.pool_with_moments, pool_and_moments, [volume]),
        "activation": (
            lambda *inputs: [activation.affine_leaky_relu(*inputs, 0.2)],
            lambda volume, slope, offset: [F.leaky_relu(volume * slope + offset, 0.2)],
            [volume, *torch.randn(2, channels, device="cuda")],
        ),
    }[kernel]
    results = []
    for function, given_inputs in ((fast, inputs), (plain, [tensor.double() for tensor in inputs])):
        leaves = [tensor.clone().requires_grad_() for tensor in given_inputs]
        outputs = function(*leaves)
        torch.manual_seed(1)
        weights = [torch.randn(output.shape).half().to(output) for output in outputs]
        results.append(
            [t.detach().double() for t in (*outputs, *torch.autograd.grad(outputs, leaves, weights))]
        )
    assert max(relative_errors(*results)) < 5e-3


@pytest.mark.cuda
def test_a_gpu_without_a_c_compiler_gives_the_same_logits(tmp_path):
    code = (
        "import torch; from shared_networks import ConvNet3D4; torch.manual_seed(0);"
        "network = ConvNet3D4(input_size=(81, 81, 162), channels=(8, 8, 8, 8)).cuda().eval();"
        "torch.autocast('cuda').__enter__();"
        "print(network(torch.rand(1, 1, 81, 81, 162).cuda())[0, 0].item())"
    )
    broken = {"CC": str(tmp_path / "no-compiler"), "TRITON_CACHE_DIR": str(tmp_path)}
    without, normal = (
        subprocess.run([sys.executable, "-c", code], env=os.environ | more, capture_output=True, text=True)
        for more in (broken, {})
    )
    assert "Triton does not run here" in without.stderr
    assert "Triton" not in normal.stderr
    assert float(without.stdout) == pytest.approx(float(normal.stdout), abs=0.01)


@pytest.mark.slow
def test_full_size_scan_in_float64():
    network, scans = awkward_case(size=(169, 208, 179), channels=(16, 16, 24, 40), batch=1)
    actual = logits_and_gradients(copy.deepcopy(network).double(), scans.double())
    assert max(relative_errors(actual, reference(network, scans))) < 1e-9
