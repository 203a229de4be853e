"""The rules of the build, and what it installs."""

import pytest
from launch import BUILD, ROOT, run, succeed


@pytest.mark.parametrize(
    ("include", "allowed"),
    [('"store/spec.h"', True), ('"runtime/node.h"', False), ("<mpi.h>", False)],
)
def test_a_wrong_include_fails_the_build(tmp_path, include, allowed):
    (tmp_path / "file.cpp").write_text(f"#include {include}\n")
    script = ROOT / "cmake/check_includes.cmake"
    result = run("cmake", f"-DFOLDER={tmp_path}", "-DREACH=server;store", "-P", script)
    assert (result.returncode == 0) == allowed


def test_the_readmes_program_builds_on_the_installed_package_and_runs(tmp_path):
    succeed("cmake", "--install", BUILD, "--prefix", tmp_path / "prefix")
    program = (ROOT / "README.md").read_text().split("```cpp\n")[1].split("```")[0]
    (tmp_path / "main.cpp").write_text(program)
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.25)\n"
        "project(fit CXX)\n"
        "find_package(shardwell REQUIRED)\n"
        "add_executable(fit main.cpp)\n"
        "target_link_libraries(fit shardwell::shardwell)\n"
    )
    succeed(
        "cmake", "-G", "Ninja", "-B", "b", f"-DCMAKE_PREFIX_PATH={tmp_path}/prefix", cwd=tmp_path
    )
    succeed("cmake", "--build", "b", cwd=tmp_path)
    assert float(succeed(tmp_path / "b/fit", ranks=3).stdout) == pytest.approx(0.5, abs=1e-3)
    assert succeed(tmp_path / "prefix/bin/shardwell", "--version").stdout.startswith("shardwell")


def test_the_library_configures_and_its_stand_ins_compile_without_the_toolkit(tmp_path):
    flags = ["-DSHARDWELL_CUDA=OFF", "-DSHARDWELL_BUILD_CLI=OFF", "-DSHARDWELL_WERROR=ON"]
    succeed("cmake", "-G", "Ninja", "-S", ROOT, "-B", tmp_path, *flags)
    commands = succeed("ninja", "-C", tmp_path, "-t", "commands", "shardwell").stdout
    assert "nvcc" not in commands
    stand_ins = [
        line for line in commands.splitlines() if line.endswith(("no_cuda.cpp", "no_nccl.cpp"))
    ]
    assert len(stand_ins) == 2
    targets = [line.split(" -o ")[1].split()[0] for line in stand_ins]
    succeed("ninja", "-C", tmp_path, *targets)
