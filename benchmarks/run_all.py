"""Every timing in the manual: the table of all commands, then each area's own. Needs an idle machine."""

import subprocess
import sys
from pathlib import Path

SCRIPTS = (
    *("commands", "relabel", "big_table", "cluster", "panoptic", "thermal"),
    *("face_model", "validate", "review", "canthus", "train_loader"),
)

if __name__ == "__main__":
    for name in SCRIPTS:
        print(f"\n## {name}", flush=True)
        subprocess.run([sys.executable, Path(__file__).with_name(f"{name}.py")], check=True)
