import torch

from shared_networks import AtlasNiT


def scans_with_brain_in(rows):
    scans = torch.zeros(6, 1, 16, 32, 8)
    scans[:, :, :, rows] = torch.rand_like(scans[:, :, :, rows])
    return scans


def small(**options):
    torch.manual_seed(0)
    return AtlasNiT(input_size=(16, 32, 8), tokens=4, layers=1, **options)


def test_fit_finds_the_brain_and_its_statistics_in_any_batches():
    network, scans = small(pooling=1, mirror=False), scans_with_brain_in(slice(8, 24))
    network.fit(scans.split(4))
    assert network.embedding.places.tolist() == [1, 2, 5, 6]
    torch.testing.assert_close(network.embedding.mean[0], scans.mean(0))
    torch.testing.assert_close(network.embedding.scale[0], scans.std(0, correction=0) + 0.05)


def test_fine_tuning_keeps_the_places_and_refits_the_mean():
    parent, child = small(), small()
    parent.fit([scans_with_brain_in(slice(8, 24))])
    child.load_state_dict(parent.state_dict())
    child.fit([scans_with_brain_in(slice(0, 16))])
    assert child.embedding.places.tolist() == [1, 2, 5, 6]
    assert child.embedding.mean[..., 0, :].min() > 0


def test_a_scan_and_its_mirror_image_score_alike():
    network, scans = small().eval(), scans_with_brain_in(slice(None))
    network.head.reset_parameters()
    torch.testing.assert_close(network(scans), network(scans.flip(2)))
    network.mirror = False
    assert not torch.allclose(network(scans), network(scans.flip(2)))


def test_shifts_cover_their_range_on_each_axis_and_stop_with_training():
    embedding, scans = small(pooling=1, shift=1.5).embedding, torch.zeros(200, 1, 16, 32, 8)
    scans[:, :, 8, 16, 4] = 1
    seen = []
    embedding.patches.cubes = lambda moved: seen.append(moved) or torch.zeros(len(moved), 8, 512)
    embedding(scans)
    embedding.eval()(scans)
    places = torch.cartesian_prod(*map(torch.arange, scans.shape[2:])) - torch.tensor([8.0, 16, 4])
    moves = seen[0].flatten(1) @ places
    torch.testing.assert_close(moves.amax(0), torch.full((3,), 1.45), atol=0.05, rtol=0)
    torch.testing.assert_close(moves.amin(0), torch.full((3,), -1.45), atol=0.05, rtol=0)
    assert seen[1].equal(scans)
