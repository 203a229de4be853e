"""Every way to get shardwell, from a clone of the last commit, with its build tree deleted.

It compiles the library five times, so it is not in CI. scripts/test-packages runs it.
"""

import os
import shutil
import sys

import pytest
from consumer import FIND, build_readmes_program
from launch import FASHION, ROOT, Trained, succeed

URL = f"file://{ROOT}"
SLOW = 1800


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("made")
    source = folder / "source"
    succeed("git", "clone", URL, source)
    succeed(source / "scripts/build", timeout=SLOW)
    succeed("cmake", "--install", source / "build", "--prefix", folder / "prefix")
    succeed("cpack", "--config", source / "build/CPackConfig.cmake", "-B", folder)
    succeed(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", folder, source, timeout=SLOW)
    shutil.rmtree(source)
    succeed("dpkg-deb", "--extract", *folder.glob("*.deb"), folder / "deb")
    return folder


def fits_the_mean(program):
    return float(succeed(program, ranks=3).stdout) == pytest.approx(0.5, abs=1e-3)


@pytest.mark.parametrize("prefix", ["prefix", "deb/usr"])
def test_an_installation(made, tmp_path, prefix):
    assert fits_the_mean(
        build_readmes_program(tmp_path, FIND, f"-DCMAKE_PREFIX_PATH={made / prefix}")
    )
    job = ["--data", FASHION, "--hidden", "256,128,100", "--epochs", 3, "--out", tmp_path / "run"]
    succeed(made / prefix / "bin/shardwell", "train", *job, ranks=3)
    assert Trained(tmp_path / "run", "").history["val_accuracy"][-1] > 0.84


@pytest.mark.skipif(not shutil.which("micromamba"), reason="micromamba is not installed")
def test_a_build_with_libraries_and_mpi_from_conda_forge(tmp_path):
    source, env, prefix = (tmp_path / name for name in ("source", "env", "prefix"))
    succeed("git", "clone", URL, source)
    create = ["micromamba", "create", "-y", "-p", env, "-f", source / "environment.yml", "openmpi"]
    succeed(*create, timeout=SLOW)
    active = ["micromamba", "run", "-p", env]
    built = succeed(*active, source / "scripts/build", timeout=SLOW)
    assert "warning" not in (built.stdout + built.stderr).lower()
    succeed(*active, "cmake", "--install", source / "build", "--prefix", prefix)
    shutil.rmtree(source)
    job = [
        prefix / "bin/shardwell",
        "train",
        "--data",
        FASHION,
        "--epochs",
        3,
        "--out",
        tmp_path / "run",
    ]
    succeed(*job, ranks=3, env=os.environ | {"SHARDWELL_MPIRUN": str(env / "bin/mpirun")})
    trained = Trained(tmp_path / "run", "")
    assert trained.summary["workers"] == 2
    assert trained.history["val_accuracy"][-1] > 0.84


def test_fetch_content(tmp_path):
    commit = succeed("git", "-C", ROOT, "rev-parse", "HEAD").stdout.strip()
    fetch = f"""include(FetchContent)
FetchContent_Declare(shardwell GIT_REPOSITORY {URL} GIT_TAG {commit})
FetchContent_MakeAvailable(shardwell)"""
    assert fits_the_mean(build_readmes_program(tmp_path, fetch))


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_pip(request, tmp_path, source):
    what = (
        next(request.getfixturevalue("made").glob("*.whl")) if source == "wheel" else f"git+{URL}"
    )
    succeed(sys.executable, "-m", "venv", tmp_path / "venv")
    succeed(tmp_path / "venv/bin/pip", "install", what, timeout=SLOW)
    assert [*tmp_path.glob("venv/lib/*/site-packages/shardwell/py.typed")]
    clean = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "LD_LIBRARY_PATH")}
    example = [tmp_path / "venv/bin/python", ROOT / "examples/softmax.py"]
    assert "train" in succeed(tmp_path / "venv/bin/shardwell", "--help", env=clean).stdout
    assert "step 300 error 0.0" in succeed(*example, ranks=4, cwd=tmp_path, env=clean).stdout
