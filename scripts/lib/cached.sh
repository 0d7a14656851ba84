# shellcheck shell=bash
# Installing tools into the cache, once.

# shellcheck disable=SC2034  # For the scripts that source this.
cache=${PLAYTRACE_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/playtrace}

say() { echo "${0##*/}: $*" >&2; }
fail() { say "$*"; exit 1; }

# Runs `$2 STAGING`, then moves STAGING to $1, unless that exists. A failure leaves nothing there.
cached() {
  [[ ! -d $1 ]] || return 0
  rm -rf "$1.partial"
  mkdir -p "$1.partial"
  "$2" "$1.partial"
  mv "$1.partial" "$1"
}

from_conda_forge() {
  command -v micromamba >/dev/null || fail "install micromamba, which fetches $2"
  micromamba create -qy -p "$1" --override-channels -c conda-forge --no-deps "$2" >/dev/null
}

seaweedfs() { from_conda_forge "$1" seaweedfs=4.18; }
cached_seaweedfs() { cached "$cache/seaweedfs-4.18" seaweedfs; }
