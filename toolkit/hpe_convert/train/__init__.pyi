from .callbacks import CubePreviews, PoseMetrics
from .checkpoints import Model, load_model
from .configs import Augmentation, CubeConfig, HeadPosrConfig
from .data.datasets import HeadCrops, WholeImages
from .data.loaders import make_loader
from .devices import Hardware
from .fit import train
from .inference import Poses, find_poses
from .modules import StoreDataModule
from .networks.cube_decode import decode
from .networks.cube_net import CubeNet
from .networks.cube_targets import cube_losses, encode_targets
from .networks.headposr import HeadPosr
from .networks.trunks import normalise
from .onnx_export import export_onnx
from .prediction import predict
from .recipes import Recipe, get_recipe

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
    "PoseMetrics",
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
