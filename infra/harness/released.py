"""The last release, built from this repository's history by `python -m harness.released`."""

import json
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from harness.checkout import FUNCTIONS, ROOT, TARGET

COMMIT = "6dfbd646e16d13feea31847b7276bc5cb79637d8"
FORMAT = 1
FOLDER = TARGET / f"released-{COMMIT[:7]}"
PROGRAMS = ("pokea", *(f"pokea-{function}" for function in FUNCTIONS))


@dataclass(frozen=True)
class Version:
    source: Path
    """The folder that has this version's template."""
    binaries: Path


def released() -> Version:
    version = Version(FOLDER / "source", FOLDER / "debug")
    if not all((version.binaries / name).exists() for name in PROGRAMS):
        raise FileNotFoundError(f"{version.binaries} is incomplete; run `infra/test previous`")
    return version


def check_out(source: Path) -> None:
    archive = subprocess.run(["git", "archive", COMMIT], cwd=ROOT, stdout=subprocess.PIPE)
    if archive.returncode != 0:
        raise SystemExit("the release is built from git's history: try `git fetch --unshallow`")
    source.parent.mkdir(parents=True, exist_ok=True)
    # The folder appears whole or not at all, so an interrupted run leaves no partial source.
    unfinished = Path(tempfile.mkdtemp(dir=source.parent))
    # The files get today's date (-m), or Cargo would keep what it built for an earlier release.
    subprocess.run(["tar", "-xm", "-C", unfinished], input=archive.stdout, check=True)
    unfinished.rename(source)


def build() -> None:
    """Shares the checkout's compiled dependencies, and none of its crates or programs."""
    source = FOLDER / "source"
    if not source.exists():
        check_out(source)
    ours = subprocess.check_output(
        ["cargo", "metadata", "--no-deps", "--format-version=1"], cwd=ROOT
    )
    settings = [
        f"build.build-dir = {json.dumps(json.loads(ours)['build_directory'])}",
        # Cargo names a crate's files by its path within the workspace, so it would take the
        # release's for today's. Another profile for the crate that all others use renames them all.
        "profile.dev.package.pokea-verify.codegen-units = 255",
    ]
    options = [f"--config={setting}" for setting in settings]
    options += [f"--bin={name}" for name in PROGRAMS]
    command = ["cargo", "build", "--workspace", "--locked", f"--target-dir={FOLDER}", *options]
    subprocess.run(command, cwd=source, check=True)


if __name__ == "__main__":
    build()
