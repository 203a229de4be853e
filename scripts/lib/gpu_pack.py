"""Writes a finished build, the GPU checks and Open MPI into a tarball for a bare GPU node.

usage: gpu_pack.py BUILD FILE

The pack keeps the checkout's layout, so the tests and benchmarks find their files as they do here.
"""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
NAME = "shardwell-gpu"
MOST_BYTES = 50_000_000

BUILT = [
    "bin/shardwell",
    "lib/libshardwell.so*",
    "tests/gpu_tests",
    "tests/job_tests",
    "tests/emulator/lib*.so*",
    "bench/gpu_optimizer",
    "bench/gpu_transfer",
]
SOURCES = [
    "LICENSE",
    "pyproject.toml",
    "docs/gpu.md",
    "include",
    "python",
    "bench/gpu_check",
    "bench/torch_*.py",
    "scripts/mpirun-here",
    "tests/cli",
    "tests/python",
    "tests/support/share-gpu.sh",
]
# Every node has these, and older copies would take the place of the ones that PyTorch needs.
NODE_LIBRARY = re.compile(r"lib(c|m|dl|rt|util|pthread|stdc\+\+|gcc_s|ssl|crypto|z)\.so")
# Open MPI's plugins for networks, schedulers, files and OpenSHMEM are of no use on one node.
UNUSED_PLUGIN = re.compile(
    r"ucx|ofi|psm|openib|netlink|slurm|gridengine|flux|jsm|rsh|monitoring|dbg"
    r"|mca_(io|fs|fbtl|fcoll|sharedfp|atomic|memheap|scoll|spml|sshmem)_"
)


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir():
        shutil.copytree(source, target, ignore=shutil.ignore_patterns("__pycache__"))
    else:
        shutil.copy(source, target)


def copy_matches(source: Path, patterns: list[str], target: Path) -> None:
    """Symbolic links stay links, so each must point to a neighbour that is copied too."""
    for pattern in patterns:
        matches = list(source.glob(pattern))
        if not matches:
            sys.exit(f"gpu-check: {source / pattern} is missing")
        for match in matches:
            place = target / match.relative_to(source)
            if match.is_symlink():
                place.parent.mkdir(parents=True, exist_ok=True)
                place.symlink_to(match.readlink())
            else:
                copy(match, place)


def binaries_in(folder: Path) -> list[Path]:
    def is_elf(path: Path) -> bool:
        with path.open("rb") as file:
            return file.read(4) == b"\x7fELF"

    files = (path for path in folder.rglob("*") if path.is_file() and not path.is_symlink())
    return [path for path in files if is_elf(path)]


def libraries_of(binaries: list[Path]) -> dict[str, Path]:
    """All that the loader finds for them here, by the name that they ask for."""
    found = re.findall(r"(\S+) => (/.*) \(0x", output_of("ldd", *binaries))
    return {name: Path(path) for name, path in found if not NODE_LIBRARY.match(name)}


def add_open_mpi(pack: Path) -> None:
    if shutil.which("orterun") is None:
        sys.exit("gpu-check: a pack takes Open MPI 4, as Debian 12 has it, and there is no orterun")
    listing = output_of("ompi_info", "--path", "all", "--parsable")
    folders = {name: Path(path) for name, path in re.findall(r"^path:(\w+):(.*)", listing, re.M)}
    copy(folders["bindir"] / "orterun", pack / "bin/mpirun")
    copy(folders["bindir"] / "orted", pack / "bin/orted")
    copy_matches(folders["pkgdatadir"], ["help-*.txt"], pack / "share/openmpi")
    copy_matches(folders["sysconfdir"], ["openmpi-mca-params.conf"], pack / "etc")

    def add_plugins(source: Path, target: Path) -> None:
        for plugin in source.glob("*.so"):
            if not UNUSED_PLUGIN.search(plugin.name):
                copy(plugin, target / plugin.name)

    add_plugins(folders["pkglibdir"], pack / "lib/openmpi")
    pmix = libraries_of(binaries_in(pack / "lib/openmpi"))["libpmix.so.2"]
    add_plugins(pmix.resolve().parent / "pmix", pack / "lib/pmix")


def add_libraries(pack: Path) -> None:
    """Copies what the binaries link into lib/, and makes each look there first."""
    for name, library in libraries_of(binaries_in(pack)).items():
        copy(library, pack / "lib" / name)
    for binary in binaries_in(pack):
        path = f"$ORIGIN/{os.path.relpath(pack / 'lib', binary.parent)}"
        output_of("strip", "--strip-debug", binary)
        # Unlike a RUNPATH, an RPATH wins over an MPI that the node has in LD_LIBRARY_PATH.
        output_of("patchelf", "--force-rpath", "--set-rpath", path, binary)


def write_tarball(pack: Path, file: Path) -> None:
    def as_root(entry: tarfile.TarInfo) -> tarfile.TarInfo:
        entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "root", "root"
        return entry

    draft = pack.with_suffix(".tar.gz")
    with tarfile.open(draft, "w:gz", compresslevel=6) as tarball:
        tarball.add(pack, NAME, filter=as_root)
    size = draft.stat().st_size
    if size > MOST_BYTES:
        sys.exit(f"gpu-check: the pack has {size / 1e6:.1f} MB, over {MOST_BYTES / 1e6:.0f}")
    file.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(draft, file)
    print(f"{file} ({size / 1e6:.1f} MB). On the node, unpack it and run: {NAME}/run gpu-check")


def main(build: Path, file: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        pack = Path(scratch, NAME)
        copy_matches(build, BUILT, pack / "build")
        add_open_mpi(pack)
        add_libraries(pack)
        copy_matches(ROOT, SOURCES, pack)
        copy(ROOT / "scripts/lib/gpu_pack_run.sh", pack / "run")
        # The tests read models with this package, whose one binary suits any Python 3.
        copy_matches(Path(sysconfig.get_path("platlib")), ["safetensors*"], pack / "tests/cli")
        write_tarball(pack, file)


if __name__ == "__main__":
    try:
        main(*map(Path, sys.argv[1:]))
    except OSError as error:
        sys.exit(f"gpu-check: {error}")
