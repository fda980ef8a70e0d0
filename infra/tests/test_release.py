"""The ways to get Pokea: the release archive, plain `sam build`, and `cargo install`.

The tests marked `release` or `install` use real release builds, and only the stage of that name
runs them. In the others, a stand-in for cargo-lambda hands out the debug builds.
"""

import filecmp
import hashlib
import os
import re
import shlex
import shutil
import subprocess
import tarfile

import pytest
from standardwebhooks import Webhook

from harness import archive
from harness.checkout import FUNCTIONS, ROOT, TARGET, TOOLS
from harness.user import VERSION, User, script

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
INSTALL_TARGET = TARGET / "install"
REAL_COMPILER = {
    "PATH": f"{TOOLS / 'sam/bin'}:{os.environ['PATH']}",
    "CARGO_TARGET_DIR": str(TARGET),
}
"""The variables under which `cargo lambda` works, and finds what `infra/release` has compiled."""


def run(*command, cwd=ROOT, **variables):
    done = subprocess.run(
        command, cwd=cwd, env=os.environ | variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def stand_in(binaries, tmp_path):
    """The variables under which `cargo lambda` hands out the debug builds."""
    binaries = shlex.quote(str(binaries))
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
    """Four commands in all, counting the installation."""
    user = User(command, folder / "local", emulator)
    user.pokea("init")
    with user.dev():
        user.pokea.wait_for(user.send("kyc"), "done")


def deliver_deployed(command, folder, emulator, app, variables):
    """Five commands in all, counting the installation."""
    stack = ("--stack", re.sub(r"[^a-z0-9]", "-", folder.name))
    with User(command, folder / "deployed", emulator) as user:
        user.set_variables(**variables)
        user.pokea("init", "--source", "kyc=myaza", "--forward-to", app.url, *stack)
        [key] = re.findall(r"whsec_\S+", user.deploy("--generate-keys").stdout)
        user.pokea("secret", "add", "kyc", *stack, stdin="the sender's key")
        delivery = app.wait_for(user.send("kyc", *stack))
        Webhook(key).verify(delivery.body, delivery.headers)


@pytest.fixture(params=["stand-in", pytest.param("real", marks=pytest.mark.release)])
def dist(request, tmp_path):
    """A folder that `infra/release` has written to."""
    if request.param == "real":
        return archive.DIST
    folder = tmp_path / "dist"
    run(ROOT / "infra/release", archive.ARCHITECTURE, folder, **request.getfixturevalue("stand_in"))
    return folder


def test_the_archive_delivers_an_event_without_rust(dist, emulator, app, tmp_path):
    unpacked = archive.unpack(tmp_path, dist)
    name = f"{archive.NAME}.tar.gz"
    checksum = hashlib.sha256((dist / name).read_bytes()).hexdigest()
    assert (dist / f"{name}.sha256").read_text().split() == [checksum, name]
    for file in ("LICENSE-MIT", "infra/terraform/main.tf", "infra/cdk/pokea.ts"):
        assert (unpacked / file).exists()
    # People put the command on their PATH with a link.
    command = tmp_path / "pokea"
    command.symlink_to(unpacked / "pokea")

    deliver_locally(command, tmp_path, emulator)
    only_sam = tmp_path / "only-sam"
    only_sam.mkdir()
    (only_sam / "sam").symlink_to(TOOLS / "sam/bin/sam")
    deliver_deployed(command, tmp_path, emulator, app, {"PATH": str(only_sam)})


def test_a_command_without_packages_builds_them(stand_in, binaries, emulator, app, tmp_path):
    deliver_deployed(binaries / "pokea", tmp_path, emulator, app, stand_in)


@pytest.mark.release
@pytest.mark.timeout(0)
def test_plain_sam_builds_the_archives_functions_and_delivers_an_event(emulator, app, tmp_path):
    unpacked = archive.unpack(tmp_path)
    with User(unpacked / "pokea", tmp_path / "project", emulator) as user:
        user.set_variables(**REAL_COMPILER)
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

    # With the same flags and features, neither build has to repeat the other's work.
    for function in FUNCTIONS:
        by_sam = built / f"{function.title()}Function/bootstrap"
        assert filecmp.cmp(by_sam, unpacked / f"packages/pokea-{function}/bootstrap", shallow=False)


def test_a_command_that_cannot_build_them_names_both_ways_out(binaries, emulator, tmp_path):
    user = User(binaries / "pokea", tmp_path, emulator)
    user.set_variables(PATH=str(tmp_path))
    user.pokea("init", "--forward-to", "https://app.example.com/hooks", "--stack", "unbuilt")
    advice = user.pokea.run("deploy", "--yes").stderr
    pinned = (ROOT / "infra/requirements/sam.txt").read_text().split()
    assert " ".join(["pip install", *(it for it in pinned if "sam-cli" not in it)]) in advice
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
    """Installs the last commit, and not the working files."""
    return ("--git", ROOT.as_uri(), "pokea")


def from_crates(request):
    """No registry has the crates, so each crate's lock file is pointed at its neighbours."""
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
    for fingerprint in INSTALL_TARGET.glob("debug/.fingerprint/pokea-*"):
        shutil.rmtree(fingerprint)
    origin = request.param(request)
    run("cargo", "install", "--debug", "--locked", *profile, *places, *origin, cwd=tmp_path)
    return tmp_path / "root/bin/pokea"


@pytest.mark.install
@pytest.mark.timeout(0)
def test_an_installed_command_delivers_an_event(installed, emulator, app, tmp_path):
    deliver_locally(installed, tmp_path, emulator)
    deliver_deployed(installed, tmp_path, emulator, app, REAL_COMPILER)
