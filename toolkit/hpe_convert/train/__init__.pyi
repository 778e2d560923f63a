import hpe_convert

from .checkpoints import Model as Model
from .checkpoints import load_model as load_model
from .configs import Augmentation as Augmentation
from .data.datasets import HeadCrops as HeadCrops
from .data.datasets import WholeImages as WholeImages
from .data.loaders import make_loader as make_loader
from .devices import Hardware as Hardware
from .fitting.callbacks import CubePreviews as CubePreviews
from .fitting.callbacks import PoseMetrics as PoseMetrics
from .fitting.fit import train as train
from .fitting.modules import StoreDataModule as StoreDataModule
from .inference.onnx_export import export_onnx as export_onnx
from .networks.cube import CubeConfig as CubeConfig
from .networks.cube.decode import decode as decode
from .networks.cube.layers import CubeNet as CubeNet
from .networks.cube.targets import cube_losses as cube_losses
from .networks.cube.targets import encode_targets as encode_targets
from .networks.headposr import HeadPosrConfig as HeadPosrConfig
from .networks.headposr.layers import HeadPosr as HeadPosr
from .networks.network import Network as Network
from .networks.pose_net import PoseNet as PoseNet
from .networks.pose_net import find_poses as find_poses
from .networks.poses import Poses as Poses
from .networks.recipes import Recipe as Recipe
from .networks.table import get_recipe as get_recipe
from .networks.trunks import normalise as normalise

predict = hpe_convert.predict
