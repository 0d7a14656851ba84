"""Only here is there a PyTorch to make TorchScript with."""

import shutil

import pytest
import torch
from lab import FIXTURES, run


class StandIn(torch.nn.Module):
    """It is called as StyleGAN-V's I3D is, and gives each colour's mean."""

    def forward(self, x: torch.Tensor, rescale: bool, resize: bool, return_features: bool):
        assert return_features and not rescale and not resize
        assert x.shape[1] == 3 and x.shape[3] == 224 and x.abs().max() <= 1
        return x.mean([2, 3, 4])


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_distance_is_called_fvd_only_with_the_users_own_network(tmp_path):
    world, network = shutil.copytree(FIXTURES / "v2/whamm", tmp_path / "run"), tmp_path / "i3d é.pt"
    torch.jit.script(StandIn()).save(str(network))
    scores = run("eval", world, "--i3d", network)
    assert (scores["frechet_distance"], scores["encoder"]) == (None, str(network))
    assert 0 < scores["fvd"]["floor"] < 0.1
