from .callbacks import CubePreviews, PoseMetrics
from .checkpoints import Model, load_model
from .configs import Augmentation, CubeConfig, HeadPosrConfig
from .cube_decode import decode
from .cube_net import CubeNet
from .cube_targets import cube_losses, encode_targets
from .datasets import HeadCrops, WholeImages
from .devices import Hardware
from .fit import train
from .headposr import HeadPosr
from .inference import Poses, find_poses
from .loaders import make_loader
from .modules import StoreDataModule
from .onnx_export import export_onnx
from .prediction import predict
from .recipes import Recipe, get_recipe
from .trunks import normalise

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
