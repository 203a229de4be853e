# shellcheck shell=bash
# What the scripts need from the system, by Debian 12's names, and how they get it.

# shellcheck disable=SC2034  # Each script that sources this file picks its lists.
{
  build_packages=(g++ cmake ninja-build libopenmpi-dev openmpi-bin libfmt-dev libhwy-dev
    libxxhash-dev libeigen3-dev libcxxopts-dev nlohmann-json3-dev libdnnl-dev
    libfast-float-dev libutf8proc-dev libasio-dev libboost-dev libssl-dev dpkg-dev file python3-pip)
  demo_packages=(dataset-fashion-mnist)
  test_packages=(libgtest-dev libgmock-dev libbenchmark-dev qemu-user python3-venv iproute2
    pkg-config clang patchelf)
  lint_packages=(git clang-format clang-tidy-22 shellcheck)
}

is_debian_12() {
  grep -qx 'ID=debian' /etc/os-release 2>/dev/null && grep -qx 'VERSION_ID="12"' /etc/os-release
}

# Installs those of the packages that are missing. Where it cannot, it lists them and goes on:
# they may have come from modules or conda.
need_packages() {
  [[ ! -e ${CONDA_PREFIX:-/none}/include/cxxopts.hpp ]] || return 0 # environment.yml is active.
  if ! is_debian_12; then
    echo "This is not Debian 12, so nothing is installed. You need the equivalents of: $*" >&2
    return
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0

  ((EUID == 0)) || as_root=(sudo)
  echo "Installing ${missing[*]}" >&2
  if ! { "${as_root[@]}" apt-get update -qq &&
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
      apt-get install -qq --no-install-recommends "${missing[@]}" >/dev/null; }; then
    echo "That failed. If the build fails too, have root run: apt-get install ${missing[*]}" >&2
  fi
}

# Unless the machine has Arrow, puts its C++ libraries and headers from the makers' wheel into
# build/arrow.
need_arrow() {
  local place=$PWD/build/arrow wheel
  wheel=$(grep -o 'pyarrow==[0-9.]*' pyproject.toml)
  [[ ! -e ${CONDA_PREFIX:-/usr}/include/parquet/arrow/reader.h ]] || return 0
  [[ $(cat "$place/complete" 2>/dev/null) != "$wheel" ]] || return 0
  echo "Installing Arrow in $place" >&2
  rm -rf "$place"
  python3 -m pip install --quiet --disable-pip-version-check --no-deps --target "$place" "$wheel"
  echo "$wheel" >"$place/complete"
}

# Puts the Python packages of tests/requirements.txt on the PATH, in build/venv.
need_python_tools() {
  local venv=$PWD/build/venv
  if ! cmp -s tests/requirements.txt "$venv/requirements.txt"; then
    python3 -m venv --clear "$venv"
    "$venv/bin/pip" install --quiet --disable-pip-version-check -r tests/requirements.txt
    cp tests/requirements.txt "$venv"
  fi
  PATH=$venv/bin:$PATH
}

# Puts a Python with PyTorch, Keras and its other back ends into build/torch. conda-forge's PyTorch is
# a tenth the size of PyPI's, which brings CUDA's libraries.
need_torch() {
  local place=$PWD/build/torch
  local frameworks=(accelerate jax keras lightning pytest scipy tensorflow-cpu transformers)
  [[ $(cat "$place/complete" 2>/dev/null) != "${frameworks[*]}" ]] || return 0
  echo "Installing PyTorch in $place" >&2
  rm -rf "$place"
  if command -v micromamba >/dev/null; then
    micromamba create -y -q -p "$place" -c conda-forge 'pytorch-cpu>=2.3' numpy pip
  else
    python3 -m venv "$place"
  fi
  "$place/bin/python" -m pip install --quiet --disable-pip-version-check 'torch>=2.3' numpy \
    packaging safetensors "${frameworks[@]}"
  echo "${frameworks[*]}" >"$place/complete"
}

# Unless the machine has nvcc, puts NVIDIA's wheels of the toolkit and NCCL into build/cuda, and
# their nvcc on the PATH. It takes pip, which need_python_tools brings.
need_cuda_toolkit() {
  local wheels=$PWD/build/cuda
  if command -v nvcc >/dev/null || [[ -x ${CUDA_HOME:-/usr/local/cuda}/bin/nvcc ]]; then
    return
  fi
  if ! cmp -s tests/cuda-requirements.txt "$wheels/requirements.txt"; then
    echo "Installing the CUDA toolkit in $wheels" >&2
    pip install --quiet --disable-pip-version-check --no-deps --upgrade --target "$wheels" \
      -r tests/cuda-requirements.txt
    cp tests/cuda-requirements.txt "$wheels"
  fi
  PATH=$wheels/nvidia/cu13/bin:$PATH
}
