"""The release archive, which `infra/release` builds."""

import platform
import subprocess
from pathlib import Path

from harness.checkout import FUNCTIONS, ROOT
from harness.released import Version
from harness.user import VERSION

ARCHITECTURE = {"aarch64": "arm64"}.get(platform.machine(), platform.machine())
NAME = f"pokea-{VERSION}-linux-{ARCHITECTURE}"
DIST = ROOT / "dist"


def unpack(into: Path, dist: Path = DIST) -> Path:
    """Returns the archive's folder, which has the command and `packages`."""
    archive = dist / f"{NAME}.tar.gz"
    if not archive.exists():
        raise FileNotFoundError(f"{archive} is missing; run `infra/test release`")
    subprocess.run(["tar", "-xzf", archive], cwd=into, check=True)
    return into / NAME


def version(into: Path) -> Version:
    """The archive's programs and the template in its command, laid out as a checkout's are."""
    folder = unpack(into)
    for program in (f"pokea-{function}" for function in FUNCTIONS):
        (folder / program).symlink_to(f"packages/{program}/bootstrap")
    template = subprocess.check_output([folder / "pokea", "template"])
    (folder / "template.yaml").write_bytes(template)
    return Version(source=folder, binaries=folder)
