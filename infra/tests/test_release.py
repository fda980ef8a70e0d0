"""The two ways in: the release archive, and `cargo install`.

The tests marked `release` compile for real, and only `infra/test release` runs them. In the others
a stand-in for cargo-lambda hands out the debug builds.
"""

import hashlib
import os
import platform
import re
import shlex
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest
from standardwebhooks import Webhook

from harness.checkout import FUNCTIONS, ROOT, TOOLS
from harness.user import VERSION, User, script

ARCHITECTURE = {"aarch64": "arm64"}.get(platform.machine(), platform.machine())
ARCHIVE = f"pokea-{VERSION}-linux-{ARCHITECTURE}"
LIBRARIES = (
    "json",
    "jq",
    "verify",
    "inbox",
    "handlers",
    "delivery",
    "catch-up",
    "fetch",
    "operator",
    "aws",
    "local",
)
CRATES = ("pokea", *(f"pokea-{name}" for name in (*LIBRARIES, *FUNCTIONS)))
INSTALL_TARGET = os.environ.get("INSTALL_TARGET_DIR", str(ROOT / "target/install"))
RELEASE_TARGET = os.environ.get("RELEASE_TARGET_DIR", str(ROOT / "target"))


def run(*command, cwd=ROOT, **variables):
    done = subprocess.run(
        command, cwd=cwd, env=os.environ | variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(
    params=["stand-in", pytest.param("real", marks=[pytest.mark.release, pytest.mark.timeout(0)])]
)
def compiler(request, tmp_path):
    """The variables under which `cargo lambda` works."""
    if request.param == "real":
        path = f"{TOOLS / 'sam/bin'}:{os.environ['PATH']}"
        return {"PATH": path, "CARGO_TARGET_DIR": RELEASE_TARGET}
    binaries = shlex.quote(str(request.getfixturevalue("binaries")))
    script(
        tmp_path / "bin/cargo-lambda",
        f"""
while [ $# -gt 0 ]; do
    case $1 in --version) exit ;; --bin) name=$2 ;; --lambda-dir) folder=$2 ;; esac
    shift
done
test -f Cargo.toml && mkdir -p "$folder/$name" && cd "$folder/$name" || exit
# A function is a script, since a debug build can need a newer glibc than Lambda has.
case $name in
    pokea) cp {binaries}/pokea bootstrap ;;
    *) printf '#!/bin/sh\\nexec "%s"\\n' {binaries}/"$name" >bootstrap ;;
esac
""",
    )
    return {"PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}:{TOOLS / 'sam/bin'}"}


def deliver_locally(command, folder, emulator):
    """With the installation, four commands."""
    user = User(command, folder / "local", emulator)
    user.pokea("init")
    with user.dev():
        user.pokea.wait_for(user.send("kyc"), "done")


def deliver_deployed(command, folder, emulator, app, variables):
    """With the installation, five commands."""
    stack = ("--stack", re.sub(r"[^a-z0-9]", "-", folder.name))
    with User(command, folder / "deployed", emulator) as user:
        user.set_variables(**variables)
        user.pokea("init", "--source", "kyc=myaza", "--forward-to", app.url, *stack)
        [key] = re.findall(r"whsec_\S+", user.deploy("--generate-keys").stdout)
        user.pokea("secret", "add", "kyc", *stack, stdin="the sender's key")
        delivery = app.wait_for(user.send("kyc", *stack))
        Webhook(key).verify(delivery.body, delivery.headers)


def test_the_archive_delivers_an_event_without_rust(compiler, emulator, app, tmp_path):
    dist = ROOT / "dist" if "CARGO_TARGET_DIR" in compiler else tmp_path / "dist"
    run(ROOT / "infra/release", ARCHITECTURE, dist, **compiler)

    archive = dist / f"{ARCHIVE}.tar.gz"
    checksum = hashlib.sha256(archive.read_bytes()).hexdigest()
    assert Path(f"{archive}.sha256").read_text().split() == [checksum, archive.name]
    run("tar", "-xzf", archive, cwd=tmp_path)
    for file in ("LICENSE-MIT", "infra/terraform/main.tf", "infra/cdk/pokea.ts"):
        assert (tmp_path / ARCHIVE / file).exists()
    # As people put it on their PATH.
    command = tmp_path / "pokea"
    command.symlink_to(tmp_path / ARCHIVE / "pokea")

    deliver_locally(command, tmp_path, emulator)
    only_sam = tmp_path / "only-sam"
    only_sam.mkdir()
    (only_sam / "sam").symlink_to(TOOLS / "sam/bin/sam")
    deliver_deployed(command, tmp_path, emulator, app, {"PATH": str(only_sam)})


@pytest.mark.parametrize("compiler", ["stand-in"], indirect=True)
def test_a_command_without_packages_builds_them(compiler, binaries, emulator, app, tmp_path):
    deliver_deployed(binaries / "pokea", tmp_path, emulator, app, compiler)


@pytest.mark.release
@pytest.mark.timeout(0)
@pytest.mark.parametrize("compiler", ["real"], indirect=True)
def test_plain_sam_builds_the_checkout_and_delivers_an_event(
    compiler, binaries, emulator, app, tmp_path
):
    with User(binaries / "pokea", tmp_path / "project", emulator) as user:
        user.set_variables(**compiler)
        user.pokea("init", "--source", "kyc=myaza", "--forward-to", app.url)
        name, built = "plain-sam", tmp_path / "built"
        user.callback(emulator.cloudformation.delete_stack, StackName=name)
        for arguments in (
            ("build", "--build-dir", built, "--cache-dir", tmp_path / "cache"),
            (
                *("deploy", "--template-file", built / "template.yaml", "--stack-name", name),
                *("--config-file", ROOT / "samconfig.toml", "--no-confirm-changeset"),
                *("--parameter-overrides", f"ConfigPath={user.folder / 'pokea.toml'}"),
            ),
        ):
            subprocess.run(
                [TOOLS / "sam/bin/sam", *arguments], cwd=ROOT, env=user.pokea.env, check=True
            )
        stack = ("--stack", name)
        user.pokea("secret", "add", "kyc", *stack, stdin="the sender's key")
        key = user.pokea("secret", "add", "app", "--generate", *stack).strip()
        delivery = app.wait_for(user.send("kyc", *stack))
        Webhook(key).verify(delivery.body, delivery.headers)


def test_a_command_that_cannot_build_them_names_both_ways_out(binaries, emulator, tmp_path):
    user = User(binaries / "pokea", tmp_path, emulator)
    user.set_variables(PATH=str(tmp_path))
    user.pokea("init", "--forward-to", "https://app.example.com/hooks", "--stack", "unbuilt")
    advice = user.pokea.run("deploy", "--yes").stderr
    assert "pip install cargo-lambda" in advice
    assert "--packages" in advice


@pytest.fixture(scope="module")
def crates(tmp_path_factory):
    """What `cargo publish` would upload, unpacked side by side as Cargo keeps a registry's."""
    folder = tmp_path_factory.mktemp("crates")
    chosen = [f"--package={name}" for name in CRATES]
    options = ("--no-verify", "--allow-dirty", "--offline", "--target-dir", folder / "target")
    run("cargo", "package", *chosen, *options)
    for name in CRATES:
        with tarfile.open(folder / f"target/package/{name}-{VERSION}.crate") as crate:
            assert all(member.isfile() for member in crate)
            crate.extractall(folder, filter="data")
    shutil.rmtree(folder / "target")
    return folder


def test_each_crate_is_packaged_with_its_licences_and_the_command_with_the_template(crates):
    for name in CRATES:
        for file in ("LICENSE-APACHE", "LICENSE-MIT", "README.md"):
            assert (crates / f"{name}-{VERSION}" / file).read_text() == (ROOT / file).read_text()
    command = crates / f"pokea-{VERSION}"
    assert (command / "template.yaml").read_text() == (ROOT / "template.yaml").read_text()
    assert not list(command.rglob("node_modules"))


def from_git(request):
    """Of the last commit."""
    return ("--git", ROOT.as_uri(), "pokea")


def from_crates(request):
    """No registry has them, so each one's lock file is pointed at its neighbours."""
    folder = request.getfixturevalue("crates")
    patches = (f'pokea-{name}.path = "pokea-{name}-{VERSION}"' for name in LIBRARIES)
    (folder / ".cargo").mkdir(exist_ok=True)
    (folder / ".cargo/config.toml").write_text("\n".join(["[patch.crates-io]", *patches]))
    for name in CRATES:
        run("cargo", "update", "--workspace", cwd=folder / f"{name}-{VERSION}")
    return ("--path", folder / f"pokea-{VERSION}")


@pytest.fixture(params=[from_git, from_crates])
def installed(request, tmp_path):
    # The workspace's debug profile, which a packaged crate lacks, so that both ways share a build.
    levels = {"sha2": 3, "libsqlite3-sys": 1, "zstd-sys": 1}
    profile = [f"--config=profile.dev.package.{it}.opt-level={n}" for it, n in levels.items()]
    profile.append("--config=profile.dev.debug=false")
    places = ("--root", tmp_path / "root", "--target-dir", INSTALL_TARGET)
    # Cargo would take an earlier commit's build of our own crates for this one's.
    for fingerprint in Path(INSTALL_TARGET).glob("debug/.fingerprint/pokea-*"):
        shutil.rmtree(fingerprint)
    origin = request.param(request)
    run("cargo", "install", "--debug", "--locked", *profile, *places, *origin, cwd=tmp_path)
    return tmp_path / "root/bin/pokea"


@pytest.mark.release
@pytest.mark.timeout(0)
def test_an_installed_command_delivers_an_event(installed, compiler, emulator, app, tmp_path):
    deliver_locally(installed, tmp_path, emulator)
    deliver_deployed(installed, tmp_path, emulator, app, compiler)
