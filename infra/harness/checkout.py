"""Where things are in the checkout."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ROOT / ".tools"
TARGET = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")
FUNCTIONS = ("receive", "worker", "sweep", "admin")


def built(name: str) -> Path:
    """One of the workspace's debug binaries."""
    path = TARGET / "debug" / name
    if not path.exists():
        raise FileNotFoundError(f"{path} is missing; run `infra/test build`")
    return path
