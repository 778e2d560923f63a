"""Who starts the processes of a run: torchrun, srun, or the run itself.

Lightning would guess from a SLURM job's size and name. What counts is whether srun really started several tasks.
"""

import os

from lightning.fabric.plugins.environments.cluster_environment import ClusterEnvironment
from lightning.fabric.plugins.environments.lightning import LightningEnvironment
from lightning.fabric.plugins.environments.slurm import SLURMEnvironment
from lightning.fabric.plugins.environments.torchelastic import TorchElasticEnvironment

from hpe_datasets.errors import InputError

_FIRST_SPECIAL_STEP = (
    0xFFFFFFF0  # A batch script and salloc's shell are steps too, with numbers from here on.
)


class _SrunTasks(SLURMEnvironment):
    """Without Lightning's checks, which refuse `srun -n` and read the job's size where the step's counts."""

    def __init__(self, tasks: int) -> None:
        super().__init__(auto_requeue=False)
        self._tasks = tasks

    def world_size(self) -> int:
        return self._tasks

    @property
    def main_address(self) -> str:
        nodes = os.environ.get("SLURM_STEP_NODELIST") or os.environ.get("SLURM_NODELIST", "127.0.0.1")
        return os.environ.setdefault("MASTER_ADDR", self.resolve_root_node_address(nodes))

    def validate_settings(self, num_devices: int, num_nodes: int) -> None:
        pass

    @staticmethod
    def _validate_srun_used() -> None:
        pass

    @staticmethod
    def _validate_srun_variables() -> None:
        pass


def _number(*names: str, default: int) -> int:
    return int(next((os.environ[name] for name in names if name in os.environ), default))


def _srun_tasks() -> int:
    """How many copies of this command srun started. Under `--pty` only one has the user's shell."""
    step = _number("SLURM_STEP_ID", "SLURM_STEPID", default=0 if "SLURM_STEP_NUM_TASKS" in os.environ else -1)
    is_task = 0 <= step < _FIRST_SPECIAL_STEP and "SLURM_PTY_PORT" not in os.environ
    if not is_task and _number("SLURM_PROCID", default=0):
        raise InputError("SLURM_PROCID is not 0, but srun did not start this command. Unset it, or use srun.")
    return _number("SLURM_STEP_NUM_TASKS", "SLURM_NTASKS", default=1) if is_task else 1


def cluster_environment(nodes: int, devices: int) -> ClusterEnvironment:
    """Raises `InputError`, with the command that would work, where the run would hang or be started twice."""
    world = nodes * devices
    if "TORCHELASTIC_RUN_ID" in os.environ:
        if (started := _number("WORLD_SIZE", default=1)) != world:
            raise InputError(f"torchrun started {started} processes, and --devices times --nodes is {world}")
        return TorchElasticEnvironment()
    tasks = _srun_tasks()
    step_nodes = _number("SLURM_STEP_NUM_NODES", "SLURM_NNODES", default=1) if tasks > 1 else 1
    if tasks > 1 and (tasks, step_nodes) == (world, nodes) and _number("SLURM_LOCALID", default=0) < devices:
        return _SrunTasks(tasks)
    is_by_hand = {"MASTER_ADDR", "MASTER_PORT", "NODE_RANK"} <= os.environ.keys()
    if tasks > 1 and not (is_by_hand and tasks == nodes):
        each = max(tasks // step_nodes, 1)
        raise InputError(
            f"srun started {tasks} tasks on {step_nodes} node{'s' * (step_nodes > 1)}, which does not fit --nodes "
            f"{nodes} --devices {devices}. Run `{_srun_command(step_nodes, each)}`, or give srun --ntasks 1."
        )
    if nodes > 1 and not is_by_hand:
        raise InputError(
            f"--nodes needs a process on each node. Run `{_srun_command(nodes, devices)}`, or use torchrun, or set "
            "MASTER_ADDR, MASTER_PORT and NODE_RANK on each node."
        )
    return LightningEnvironment()


def _srun_command(nodes: int, devices: int) -> str:
    return f"srun --nodes {nodes} --ntasks-per-node {devices} hpe-convert ... --nodes {nodes} --devices {devices}"
