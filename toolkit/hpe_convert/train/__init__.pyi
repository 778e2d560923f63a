import hpe_convert

from .checkpoints import Model, load_model
from .configs import Augmentation
from .data.datasets import HeadCrops, WholeImages
from .data.loaders import make_loader
from .devices import Hardware
from .fitting.callbacks import CubePreviews, PoseMetrics
from .fitting.fit import train
from .fitting.modules import StoreDataModule
from .inference.onnx_export import export_onnx
from .networks.cube import CubeConfig
from .networks.cube.decode import decode
from .networks.cube.layers import CubeNet
from .networks.cube.targets import cube_losses, encode_targets
from .networks.headposr import HeadPosrConfig
from .networks.headposr.layers import HeadPosr
from .networks.network import Network
from .networks.pose_net import PoseNet, Poses, find_poses
from .networks.recipes import Recipe
from .networks.table import get_recipe
from .networks.trunks import normalise

__all__ = [
    "Augmentation",
    "CubeConfig",
    "CubeNet",
    "CubePreviews",
    "Hardware",
    "HeadCrops",
    "HeadPosr",
    "HeadPosrConfig",
    "Model",
    "Network",
    "PoseMetrics",
    "PoseNet",
    "Poses",
    "Recipe",
    "StoreDataModule",
    "WholeImages",
    "cube_losses",
    "decode",
    "encode_targets",
    "export_onnx",
    "find_poses",
    "get_recipe",
    "load_model",
    "make_loader",
    "normalise",
    "predict",
    "train",
]

predict = hpe_convert.predict
