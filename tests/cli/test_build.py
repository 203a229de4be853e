"""The rules of the build, and what it installs."""

import os
import re

import pytest
from consumer import FIND, build_readmes_program
from launch import BUILD, ROOT, SHARDWELL, run, succeed, unsanitized


@pytest.mark.parametrize(
    ("include", "allowed"),
    [('"store/spec.h"', True), ('"runtime/engine/rank_runtime.h"', False), ("<mpi.h>", False)],
)
def test_a_wrong_include_fails_the_build(tmp_path, include, allowed):
    (tmp_path / "file.cpp").write_text(f"#include {include}\n")
    script = ROOT / "cmake/check_includes.cmake"
    result = run("cmake", f"-DFOLDER={tmp_path}", "-DREACH=server;store", "-P", script)
    assert (result.returncode == 0) == allowed


def test_tls_uses_the_systems_cryptography_and_not_a_copy_in_arrow():
    env = os.environ | {"LD_DEBUG": "bindings", "LD_BIND_NOW": "1"}
    bindings = succeed(SHARDWELL, "--version", env=env).stderr
    providers = re.findall(r"file \S*/libssl\S* .* to \S*/(\w+)\S* .* symbol `EVP_", bindings)
    assert set(providers) == {"libcrypto"}


@unsanitized("the library is not the one that users link")
def test_the_readmes_program_builds_on_the_installed_package_and_runs(tmp_path):
    succeed("cmake", "--install", BUILD, "--prefix", tmp_path / "prefix")
    program = build_readmes_program(tmp_path, FIND, f"-DCMAKE_PREFIX_PATH={tmp_path}/prefix")
    assert float(succeed(program, ranks=3).stdout) == pytest.approx(0.5, abs=1e-3)
    assert succeed(tmp_path / "prefix/bin/shardwell", "--version").stdout.startswith("shardwell")


@unsanitized("the library is not the one that users link")
def test_a_c_program_builds_on_the_debian_package_with_pkg_config(tmp_path):
    succeed("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", tmp_path)
    (package,) = tmp_path.glob("*.deb")
    assert "mpi" in succeed("dpkg-deb", "--field", package, "Depends").stdout
    succeed("dpkg-deb", "--extract", package, tmp_path / "root")
    (description,) = (tmp_path / "root").rglob("shardwell.pc")
    flags = succeed("pkg-config", "--cflags", "--libs", description).stdout.split()
    strict = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror"]
    succeed("cc", *strict, ROOT / "examples/mean.c", *flags, "-o", tmp_path / "mean")
    assert abs(float(succeed(tmp_path / "mean", ranks=3).stdout.split()[1])) < 1e-4


def test_the_library_exports_the_c_api_and_only_public_names():
    listing = succeed("nm", "-DC", "--defined-only", BUILD / "lib/libshardwell.so").stdout
    names = {line.split(maxsplit=2)[2] for line in listing.splitlines()}
    header = (ROOT / "include/shardwell/c.h").read_text()
    in_c = set(re.findall(r"SHARDWELL_API[^(]*\b(sw_\w+)\(", header))
    assert {name for name in names if name.startswith("sw_")} == in_c
    for name in names - in_c:
        assert re.match(r"(typeinfo (name )?for |vtable for )?shardwell::", name), name
        assert not re.search(r"shardwell::([a-z]+|Job::State)::", name), name


def test_the_library_configures_and_its_stand_ins_compile_without_the_toolkit(tmp_path):
    flags = ["-DSHARDWELL_CUDA=OFF", "-DSHARDWELL_BUILD_CLI=OFF", "-DSHARDWELL_WERROR=ON"]
    flags += ["-DCMAKE_UNITY_BUILD=OFF"]
    succeed("cmake", "-G", "Ninja", "-S", ROOT, "-B", tmp_path, *flags)
    commands = succeed("ninja", "-C", tmp_path, "-t", "commands", "shardwell").stdout
    assert "nvcc" not in commands
    stand_ins = [
        line for line in commands.splitlines() if line.endswith(("no_cuda.cpp", "no_nccl.cpp"))
    ]
    assert len(stand_ins) == 2
    targets = [line.split(" -o ")[1].split()[0] for line in stand_ins]
    succeed("ninja", "-C", tmp_path, *targets)
