"""3D classification networks for brain MRI. They need torch and nothing else."""

from shared_networks.atlas_nit import AtlasNiT
from shared_networks.base import Classifier, SettingsError
from shared_networks.convnet import ConvNet3D4
from shared_networks.cvvt import CVVT
from shared_networks.forest import RadiomicsForest
from shared_networks.nit import NiT
from shared_networks.vit import ViT
from shared_networks.voxel_linear import VoxelLinear

__all__ = [
    "CVVT",
    "AtlasNiT",
    "Classifier",
    "ConvNet3D4",
    "NiT",
    "RadiomicsForest",
    "SettingsError",
    "ViT",
    "VoxelLinear",
]
