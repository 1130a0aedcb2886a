# Sourced by the scripts: creates and enters the pinned environments.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
BUILD_CACHE=${OPSERVE_BUILD_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/opserve-build}
MICROMAMBA_VERSION=2.9.0-0
MICROMAMBA_SHA256=366cd9cd8be14df1ab8ed50352a82111082a36686b2d389fdb79a92c3fafb3e3

fail() {
  echo "error: $*" >&2
  exit 1
}

digest() { sha256sum <"$1" | cut -c1-12; }

# Prints the path of a verified micromamba, downloading it once.
download_micromamba() {
  local target=$BUILD_CACHE/micromamba-$MICROMAMBA_VERSION/micromamba
  local url=https://github.com/mamba-org/micromamba-releases/releases/download
  url+=/$MICROMAMBA_VERSION/micromamba-linux-64
  if [[ ! -x $target ]]; then
    [[ $(uname -sm) == "Linux x86_64" ]] || fail "opserve builds on Linux x86_64, not $(uname -sm)"
    echo "Downloading micromamba $MICROMAMBA_VERSION" >&2
    mkdir -p "$(dirname "$target")"
    if command -v curl >/dev/null; then
      curl -fsSL --retry 3 -o "$target.part" "$url"
    else
      wget -q -O "$target.part" "$url"
    fi || fail "cannot download $url; put micromamba, mamba or conda on PATH and try again"
    if [[ $(sha256sum <"$target.part") != "$MICROMAMBA_SHA256 "* ]]; then
      rm -f "$target.part"
      fail "the download of $url does not have the checksum $MICROMAMBA_SHA256"
    fi
    chmod +x "$target.part"
    mv "$target.part" "$target"
  fi
  echo "$target"
}

find_conda_tool() {
  command -v micromamba || command -v mamba || command -v conda || download_micromamba
}

# Prints the prefix of the environment that file $1 describes, creating it once per content.
ensure_environment() {
  local prefix tool file=$1
  prefix=$BUILD_CACHE/env-$(digest "$1")
  mkdir -p "$BUILD_CACHE"
  (
    flock 9
    [[ -e $prefix/.complete ]] && exit
    tool=$(find_conda_tool) || exit
    echo "Creating the environment of ${1#"$ROOT"/} in $prefix" >&2
    rm -rf "$prefix"
    if [[ $tool == */conda ]]; then
      # Recent versions take "nodefaults" for a channel, which mirrors do not have.
      file=$prefix.yml
      grep -v nodefaults "$1" >"$file"
    fi
    MAMBA_ROOT_PREFIX=${MAMBA_ROOT_PREFIX:-$BUILD_CACHE/mamba} PIP_ROOT_USER_ACTION=ignore \
      CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true \
      "$tool" env create --quiet --prefix "$prefix" --file "$file" >&2 || exit
    touch "$prefix/.complete"
  ) 9>"$prefix.lock" || return
  echo "$prefix"
}

# Does what `conda activate` does, whichever tool made the environment.
enter_environment() {
  local prefix script
  prefix=$(ensure_environment "$ROOT/environment.yml") || exit
  export CCACHE_DIR=${CCACHE_DIR:-$BUILD_CACHE/ccache}
  # The safe path keeps a package named tests in the working folder from hiding ours.
  export PYTHONPATH=$ROOT/client/python/src:$ROOT PYTHONSAFEPATH=1
  [[ ${CONDA_PREFIX:-} == "$prefix" ]] && return
  export CONDA_PREFIX=$prefix PATH=$prefix/bin:$PATH PYTHONNOUSERSITE=1
  set +u
  for script in "$prefix"/etc/conda/activate.d/*.sh; do source "$script" >/dev/null; done
  set -u
}

# Installs the pinned Python packages of file $1 into the entered environment, once per content.
# Further arguments go to pip.
ensure_python_packages() {
  local stamp
  stamp=$CONDA_PREFIX/.pip-$(digest "$1")
  [[ -e $stamp ]] && return
  echo "Installing ${1#"$ROOT"/}" >&2
  flock "$CONDA_PREFIX.lock" python -m pip install --quiet --root-user-action ignore -r "$@"
  touch "$stamp"
}

ensure_test_packages() {
  ensure_python_packages "$ROOT/tests/requirements.txt"
  ensure_python_packages "$ROOT/tests/requirements-models.txt" --no-deps
  ensure_python_packages "$ROOT/tests/requirements-paddle2.txt" \
    --no-deps --upgrade --target "$CONDA_PREFIX/paddle2"
}

# Whether there is an nvcc where CMake looks for one.
has_nvcc() {
  PATH=$PATH:${CUDAToolkit_ROOT:-${CUDA_PATH:-/usr/local/cuda}}/bin command -v nvcc >/dev/null
}

# Installs the headers that the GPU backend needs, if it can be built.
ensure_cuda_headers() {
  has_nvcc || return 0
  ensure_python_packages "$ROOT/core/backends/cuda/requirements.txt" \
    --no-deps --upgrade --target "$CONDA_PREFIX/cudnn-frontend"
}

# Adds Clang and its sanitizers to the entered environment, for the presets asan and tsan.
enter_sanitizers() {
  OPSERVE_LLVM=$(ensure_environment "$ROOT/cmake/sanitizers/environment.yml") || exit
  local symbolizer=external_symbolizer_path=$OPSERVE_LLVM/bin/llvm-symbolizer
  export OPSERVE_LLVM
  # The libraries are not instrumented: they neither mark their containers nor show their locks.
  export ASAN_OPTIONS=$symbolizer:detect_container_overflow=0:allocator_may_return_null=1
  export UBSAN_OPTIONS=$symbolizer:print_stacktrace=1
  export TSAN_OPTIONS=$symbolizer:ignore_noninstrumented_modules=1:halt_on_error=1
  TSAN_OPTIONS+=:suppressions=$ROOT/cmake/sanitizers/races.txt
}

# Builds the given CMake targets in build/$PRESET, which is build/release unless that is set.
build_targets() {
  local boost preset=${PRESET:-release}
  local cache=$ROOT/build/$preset/CMakeCache.txt configure=(--preset "$preset" --log-level WARNING)
  ensure_cuda_headers
  boost=$(ensure_environment "$ROOT/server/http/environment.yml") || exit
  configure+=("-DOPSERVE_BOOST_INCLUDE_DIR=$boost/include")
  # A build folder remembers its compiler, which a new environment moves.
  grep -qsF "=$CONDA_PREFIX" "$cache" || configure+=(--fresh)
  [[ ${CI:-} == true ]] && configure+=(-DCMAKE_COMPILE_WARNING_AS_ERROR=ON)
  (cd "$ROOT" && cmake "${configure[@]}" >/dev/null &&
    cmake --build --preset "$preset" --parallel "$(nproc)" --target "$@")
}
