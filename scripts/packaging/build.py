"""Builds a wheel and a tarball for each server program, and one npm package that carries them all."""

import argparse
import json
import os
import re
import shutil
import struct
import subprocess
import sys
import tarfile
import tempfile
import tomllib
import venv
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
VERSION = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["package"]["version"]

ELF_MACHINES = {62: "x86_64", 183: "aarch64"}
MACH_O_CPUS = {0x01000007: ("x86_64", "macosx_10_12_x86_64"), 0x0100000C: ("aarch64", "macosx_11_0_arm64")}


@dataclass
class Program:
    path: Path
    platform: str
    """As the npm package's launcher spells it."""
    wheel_tag: str


def identify(path: Path) -> Program:
    """Reads the platform from the file, so that one machine can package what others have built."""
    content = path.read_bytes()
    header = content[:20].ljust(20)
    if header[:4] == b"\x7fELF" and (cpu := ELF_MACHINES.get(struct.unpack_from("<H", header, 18)[0])):
        # pip refuses the wheel where glibc is older than the newest symbol that the program needs.
        glibc = max([17, *map(int, re.findall(rb"\0GLIBC_2\.(\d+)", content))])
        return Program(path, f"linux-{cpu}", f"manylinux_2_{glibc}_{cpu}")
    if header[:4] == b"\xcf\xfa\xed\xfe" and (known := MACH_O_CPUS.get(struct.unpack_from("<I", header, 4)[0])):
        return Program(path, f"darwin-{known[0]}", known[1])
    sys.exit(f"{path} is not a program for Linux or macOS on x86-64 or ARM")


def compile_server() -> Path:
    subprocess.run(["cargo", "build", "--release", "--locked", "-p", "tupled-cli"], cwd=ROOT, check=True)
    return ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "release/tupled"


def install(source: Path, target: Path) -> Path:
    """A program that has passed through a CI artifact has lost its mode."""
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)
    target.chmod(0o755)
    return target


def build_wheels(programs: list[Program], scratch: Path, out: Path) -> None:
    venv.create(scratch / "venv", with_pip=True)
    pip = [str(scratch / "venv/bin/pip"), "--quiet", "--disable-pip-version-check"]
    for program in programs:
        copy = install(program.path, scratch / "wheel/tupled")
        env = {**os.environ, "TUPLED_WHEEL_PROGRAM": str(copy), "TUPLED_WHEEL_PLATFORM": program.wheel_tag}
        subprocess.run([*pip, "wheel", "--no-deps", "-w", out, ROOT / "clients/python"], env=env, check=True)


def build_npm_package(programs: list[Program], scratch: Path, out: Path) -> None:
    folder = scratch / "npm"
    shutil.copytree(ROOT / "clients/typescript", folder, ignore=shutil.ignore_patterns("node_modules", "dist"))
    for program in programs:
        install(program.path, folder / "bin" / program.platform / "tupled")
    install(Path(__file__).with_name("npm-launcher"), folder / "bin/tupled")
    manifest = json.loads((folder / "package.json").read_text())
    manifest["bin"] = {"tupled": "bin/tupled"}
    manifest["files"].append("bin")
    (folder / "package.json").write_text(json.dumps(manifest, indent=2) + "\n")
    pack = ["npm", "pack", "--loglevel", "warn", "--pack-destination", str(out)]
    subprocess.run(pack, cwd=folder, check=True, stdout=sys.stderr)


def build_tarball(program: Program, scratch: Path, out: Path) -> None:
    name = f"tupled-{VERSION}-{program.platform}"
    with tarfile.open(out / f"{name}.tar.gz", "w:gz", compresslevel=6) as archive:
        program_file = install(program.path, scratch / name / "tupled")
        for path in [program_file, ROOT / "README.md", *ROOT.glob("LICENSE-*"), ROOT / "deploy/tupled.service"]:
            archive.add(path, f"{name}/{path.name}", filter=_owned_by_root)


def _owned_by_root(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = "root"
    return member


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/package", description=__doc__)
    parser.add_argument("programs", nargs="*", type=Path, metavar="PROGRAM", help="built for this machine unless given")
    parser.add_argument("--out", type=Path, default=ROOT / "target/packages", help="target/packages unless given")
    arguments = parser.parse_args()
    try:
        programs = [identify(path) for path in arguments.programs or [compile_server()]]
        if len({program.platform for program in programs}) < len(programs):
            parser.error("two of the programs are for the same platform")
        out = arguments.out.resolve()
        out.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix="tupled-package-") as scratch:
            build_wheels(programs, Path(scratch), out)
            build_npm_package(programs, Path(scratch), out)
            for program in programs:
                build_tarball(program, Path(scratch), out)
    except (OSError, subprocess.CalledProcessError) as fault:
        sys.exit(f"scripts/package: {fault}")
    print(*sorted(out.glob(f"tupled-{VERSION}*")), sep="\n")


if __name__ == "__main__":
    main()
