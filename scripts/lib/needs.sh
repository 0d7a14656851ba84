# shellcheck shell=bash
# Installing what a build needs: system packages, and libtorch. Sourced from the root of the checkout.

# shellcheck source=scripts/lib/cached.sh
source scripts/lib/cached.sh
torch_version=2.11.0

build_packages=(g++ pkg-config libclang-dev clang python3-pip unzip xz-utils
  libavcodec-dev libavformat-dev libavutil-dev libswresample-dev libswscale-dev libudev-dev
  libx11-dev libxi-dev libxtst-dev libxcb1-dev libxcb-randr0-dev libxcursor1 libx11-xcb1
  libxkbcommon-x11-0 libpipewire-0.3-dev libpulse-dev libwayland-dev libegl-dev libgbm-dev)

missing_from() {
  local package
  for package in "$@"; do
    dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || echo "$package"
  done
}

apt_install() {
  local as_root=()
  say "installing with apt: $*"
  if ((EUID != 0)); then
    command -v sudo >/dev/null || return 1
    as_root=(sudo)
  fi
  # One unreachable source fails the update, yet the packages may well be in another.
  "${as_root[@]}" apt-get update -qq >&2 || true
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends --no-remove "$@" >/dev/null
}

# Fails, after saying which they are, if any could not be installed.
install_packages() {
  if ! command -v apt-get >/dev/null; then
    say "no apt here; install the equivalents of: $*"
    return
  fi
  local missing
  mapfile -t missing < <(missing_from "$@")
  ((${#missing[@]} == 0)) || apt_install "${missing[@]}" || {
    say "as root, run: apt-get install ${missing[*]}"
    return 1
  }
}

# With any other packages that are named.
install_build_tools() {
  command -v cargo >/dev/null || fail "cargo was not found; install Rust from https://rustup.rs"
  install_packages "${build_packages[@]}" "$@" || exit 1
}

is_our_libtorch() {
  grep -qs "\"${torch_version%.*}\." "$1"/include/torch/{headeronly,csrc/api/include/torch}/version.h
}

has_nvidia_gpu() { nvidia-smi -L 2>/dev/null | grep -q GPU; }

installed_pytorch() {
  python3 -c 'import importlib.util as u; print(u.find_spec("torch").submodule_search_locations[0])' 2>/dev/null
}

# Only the wheels' libraries and headers are used, so any machine can take those for Python 3.11.
download_libtorch() {
  local flavour=$1 into=$2 staging
  local wheels=(--quiet --only-binary=:all: --python-version 3.11)
  for tag in _2_28 _2_27 _2_25 _2_18 _2_17 2014 _2_12 2010; do
    wheels+=(--platform "manylinux${tag}_$(uname -m)")
  done
  staging=$into.partial
  rm -rf "$staging"
  mkdir -p "$staging/wheels"
  if [[ $flavour == cuda ]]; then
    say "installing libtorch $torch_version with CUDA (4.6 GB) into $into"
    python3 -m pip download "${wheels[@]}" --dest "$staging/wheels" "torch==$torch_version" >&2
    for wheel in "$staging"/wheels/{torch-,nvidia_}*.whl; do unzip -qo "$wheel" -d "$staging"; done
  else
    say "installing libtorch $torch_version for CPU (544 MB download) into $into"
    # The CPU library of this wheel does not load without these two small CUDA libraries.
    python3 -m pip download "${wheels[@]}" --no-deps --dest "$staging/wheels" \
      "torch==$torch_version" nvidia-cuda-runtime==13.0.96 nvidia-cuda-cupti==13.0.85 >&2
    unzip -q "$staging"/wheels/torch-*.whl -d "$staging" \
      'torch/include/*' 'torch/lib/lib'{c10,torch,torch_cpu}.so 'torch/lib/libgomp*'
    unzip -qj "$staging"/wheels/nvidia_cuda_runtime-*.whl '*/libcudart.so.*' -d "$staging/torch/lib"
    unzip -qj "$staging"/wheels/nvidia_cuda_cupti-*.whl '*/libcupti.so.*' -d "$staging/torch/lib"
  fi
  rm -rf "$staging/wheels" "$into"
  mv "$staging" "$into"
}

# Usage: cached_libtorch cpu|cuda. Sets `libtorch` to its folder.
cached_libtorch() {
  libtorch=$cache/libtorch-$torch_version-$1/torch
  mkdir -p "$cache"
  {
    flock 9
    is_our_libtorch "$libtorch" || download_libtorch "$1" "${libtorch%/torch}"
  } 9>"$cache/setup.lock"
}

link_libtorch() {
  libtorch=${LIBTORCH:-}
  if [[ -n $libtorch ]]; then
    is_our_libtorch "$libtorch" || fail "LIBTORCH=$libtorch is not libtorch ${torch_version%.*}; unset it to have one installed"
  elif ! libtorch=$(installed_pytorch) || ! is_our_libtorch "$libtorch"; then
    cached_libtorch "$(has_nvidia_gpu && echo cuda || echo cpu)"
  fi
  ln -sfn "$(realpath "$libtorch")" .libtorch
}

# Usage: install_completions PLAYTRACE PREFIX ZSH_FOLDER
install_completions() {
  local shell
  local -A paths=([bash]=bash-completion/completions/playtrace [zsh]=zsh/$3/_playtrace
    [fish]=fish/vendor_completions.d/playtrace.fish)
  for shell in "${!paths[@]}"; do
    "$1" completions "$shell" | install -Dm644 /dev/stdin "$2/share/${paths[$shell]}"
  done
}
