"""Builds the functions and their peers, and says how each is started."""

import os
import platform
import shutil
import subprocess
import sys
import tarfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from .aws import Aws, Certificates
from .function import Function
from .latency import Latency

T = TypeVar("T")

CHECKOUT = Path(__file__).parent.parent
PEERS = CHECKOUT / "bench" / "peers"
POKEA, STOCK, NODE, PYTHON = "Pokea", "Stock Rust", "Node", "Python"

CONFIG = """
environment = "production"
sources.stripe.scheme = "stripe"
sources.github.scheme = "github"
sources.shopify.scheme = "shopify"
destinations.app.url = "{destination}"
routes = [
  {{ source = "stripe", to = "app" }},
  {{ source = "github", to = "app" }},
  {{ source = "shopify", to = "app" }},
]
"""


def build_archive(target: Path) -> None:
    """Unpacks the release archive, so that the figures are those of the programs that users get."""
    _run(CHECKOUT, "infra/test", "tools")
    architecture = {"aarch64": "arm64"}.get(platform.machine(), platform.machine())
    path = f"{CHECKOUT / '.tools/sam/bin'}{os.pathsep}{os.environ['PATH']}"
    command = [f"{CHECKOUT}/infra/release", architecture, f"{target}/dist"]
    built = subprocess.check_output(command, env=os.environ | {"PATH": path}, text=True)
    shutil.rmtree(target / "archive", ignore_errors=True)
    with tarfile.open(built.splitlines()[-1]) as archive:
        archive.extractall(target, filter="data")
        (target / archive.getnames()[0]).rename(target / "archive")


def build_local(target: Path) -> None:
    package = "--package=pokea-bench-local"
    _run(CHECKOUT, "cargo", "build", "--release", "--locked", "--target-dir", target, package)


def build_peers(target: Path) -> None:
    _run(PEERS / "rust", "cargo", "build", "--release", "--locked", "--target-dir", target / "peer")

    node = shutil.copytree(PEERS / "node", target / "node", dirs_exist_ok=True)
    _run(node, "npm", "ci", "--silent")
    _run(node, "npm", "run", "--silent", "build")

    python = shutil.copytree(PEERS / "python", target / "python", dirs_exist_ok=True)
    _run(python, sys.executable, "-m", "venv", "venv")
    _run(python, "venv/bin/pip", "install", "--quiet", "--requirement", "requirements.txt")


def _run(folder: Path, *command: str | Path) -> None:
    subprocess.run(command, cwd=folder, check=True, stdout=sys.stderr)


@dataclass
class Bench:
    """The built functions, and the AWS that they all call."""

    target: Path
    scratch: Path
    rounds: int

    def __post_init__(self) -> None:
        self.certificates = Certificates(self.scratch)
        self.aws = Aws(self.certificates)
        (self.scratch / "pokea.toml").write_text(CONFIG.format(destination=self.aws.destination))

    def pokea(self, function: str, **overrides: str) -> Function:
        variables = {
            "AWS_CA_BUNDLE": str(self.certificates.root),
            "SSL_CERT_FILE": str(self.certificates.bundle),
            "POKEA_CONFIG": str(self.scratch / "pokea.toml"),
            "POKEA_STACK": "pokea-production",
            "POKEA_TABLE": "bench",
            "POKEA_BUCKET": "bench",
            "POKEA_QUEUE_URL": self.aws.queue_url,
            "POKEA_SOURCE_SECRET": "sources",
            "POKEA_DESTINATION_SECRET": "destinations",
        }
        binary = self.target / "archive" / "packages" / f"pokea-{function}" / "bootstrap"
        return Function([str(binary)], self.aws.environment | variables | overrides)

    def receiver(self, name: str) -> Function:
        return self.pokea("receive") if name == POKEA else self._peer(name, "receiver")

    def consumer(self, name: str) -> Function:
        return self.pokea("worker") if name == POKEA else self._peer(name, "consumer")

    def _peer(self, name: str, role: str) -> Function:
        """Each trusts the roots that it would on Lambda, and the canned AWS's."""
        root, bundle = str(self.certificates.root), str(self.certificates.bundle)
        command, variables = {
            STOCK: ([f"{self.target}/peer/release/stock-{role}"], {"SSL_CERT_FILE": bundle}),
            NODE: (
                [shutil.which("node") or "node", f"{self.target}/node/{role}.cjs"],
                {"NODE_EXTRA_CA_CERTS": root},
            ),
            PYTHON: (
                [f"{self.target}/python/venv/bin/python", "-m", "awslambdaric", f"{role}.handler"],
                {"AWS_CA_BUNDLE": bundle, "PYTHONPATH": f"{self.target}/python"},
            ),
        }[name]
        variables |= {"TABLE": "bench", "QUEUE_URL": self.aws.queue_url, "SECRET": "sources"}
        variables |= {"APPLICATION": self.aws.destination, "HOME": str(self.scratch)}
        return Function(command, self.aws.environment | variables)

    def in_turn(
        self, names: list[str], latency: Latency, measure: Callable[[str], T]
    ) -> dict[str, list[T]]:
        """One sample of each contestant in each round. They take turns, so all share the noise."""
        self.aws.latency = latency
        samples: dict[str, list[T]] = {name: [] for name in names}
        for turn in range(self.rounds):
            for name in names[turn % len(names) :] + names[: turn % len(names)]:
                self.aws.forget()
                samples[name].append(measure(name))
        return samples
