"""Start one of this package's modules as a process of its own."""

import os
import subprocess
import sys
from typing import Any


def start_module(name: str, *arguments: str, **pipes: Any) -> subprocess.Popen[bytes]:
    """It imports from where this process does, and from nowhere else."""
    path = os.pathsep.join(entry for entry in sys.path if entry and isinstance(entry, str))
    env = os.environ | {"PYTHONPATH": path, "PYTHONUTF8": "1"}
    return subprocess.Popen([sys.executable, "-P", "-m", name, *arguments], env=env, **pipes)
