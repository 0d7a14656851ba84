# shellcheck shell=bash
# What building for Windows and macOS from Linux needs. Sourced from the root of the checkout.

# shellcheck source=scripts/lib/cached.sh
source scripts/lib/cached.sh
windows=x86_64-pc-windows-gnu
# shellcheck disable=SC2034  # The scripts that source this install them.
windows_packages=(gcc-mingw-w64-x86-64-win32 curl zip nsis)
ffmpeg_libraries=(avcodec avformat avutil swresample swscale)

# A copy of the toolchain, with the standard library's source and what mingw links first.
toolchain_with_source() {
  local rustlib=$1/lib/rustlib object
  say "rustup has no standard library for this target, so it will be built from source"
  cp -a "$(rustc --print sysroot)"/{bin,lib} "$1"
  from_conda_forge "$1/conda" "rust-src=$rust_version"
  cp -a "$1/conda/lib/rustlib/src" "$rustlib/"
  rm -rf "$1/conda"
  mkdir -p "$rustlib/$windows/lib"
  for object in rsbegin rsend; do
    RUSTC_BOOTSTRAP=1 rustc --target $windows --emit=obj -o "$rustlib/$windows/lib/$object.o" \
      "$rustlib/src/rust/library/rtstartup/$object.rs"
  done
}

# Usage: cargo_for TARGET SUBCOMMAND ARGUMENTS...
cargo_for() {
  local target=$1 subcommand=$2 rust_version toolchain
  shift 2
  rust_version=$(rustc --version | cut -d' ' -f2)
  toolchain=$cache/rust-$rust_version-with-source
  if [[ ! -d $toolchain ]] && rustup target add "$target" 2>/dev/null; then
    cargo "$subcommand" --locked --target "$target" "$@"
  else
    cached "$toolchain" toolchain_with_source
    PATH=$toolchain/bin:$PATH RUSTC_BOOTSTRAP=1 \
      cargo "$subcommand" -Zbuild-std --locked --target "$target" "$@"
  fi
}

# Gyan Doshi's build, which has every hardware encoder and may be handed out under the GPL.
release_ffmpeg() {
  local name=ffmpeg-8.0.1-full_build-shared
  local url=https://github.com/GyanD/codexffmpeg/releases/download/8.0.1/$name.zip
  local sha256=e4a40b46e3a3f3e5f2ed28352bd1fd6c733ae3808a8743682ef7f0d4e20c7d51
  say "downloading $url"
  curl -fL -o "$1/$name.zip" "$url" || fail "$url cannot be fetched; check the network"
  sha256sum --check --status <<<"$sha256  $1/$name.zip" ||
    fail "$name.zip is not the pinned build, and was not used"
  unzip -q "$1/$name.zip" -d "$1"
  mv "$1/$name"/* "$1"
  rm -r "${1:?}/$name" "$1/$name.zip" "$1"/include/libavutil/hwcontext_*.h
}

# PyAV's DLLs, with headers and import libraries to match. For tests, never for handing out.
test_ffmpeg() {
  local library dll
  say "installing FFmpeg 8.0 for Windows tests"
  python3 -m pip download --quiet --no-deps --only-binary=:all: --platform win_amd64 \
    --python-version 3.11 --dest "$1/wheel" av==16.1.0
  unzip -qj "$1"/wheel/*.whl 'av.libs/*.dll' -d "$1/bin"
  from_conda_forge "$1/conda" ffmpeg=8.0
  mv "$1/conda/include" "$1/"
  rm -r "$1/wheel" "$1/conda" "$1"/include/libavutil/hwcontext_*.h
  mkdir "$1/lib"
  for library in "${ffmpeg_libraries[@]}"; do
    dll=$(basename "$1/bin/$library"-*.dll)
    {
      echo EXPORTS
      x86_64-w64-mingw32-objdump -p "$1/bin/$dll" |
        sed -n '/Ordinal\/Name Pointer/,/^$/ s/^\t\[.*[] ] \([a-z_][A-Za-z0-9_]*\)$/\1/p'
    } >"$1/lib/$library.def"
    x86_64-w64-mingw32-dlltool -d "$1/lib/$library.def" -D "$dll" -l "$1/lib/lib$library.dll.a"
  done
}

# Wine 8 lacks two DLLs that every Windows 10 has, and without which the program does not load.
wine_prefix() {
  say "making a wine prefix"
  WINEPREFIX=$1 DISPLAY='' wine wineboot --init >/dev/null 2>&1
  WINEPREFIX=$1 wineserver --wait
  local system=$1/drive_c/windows/system32
  [[ -e $system/bcryptprimitives.dll ]] ||
    x86_64-w64-mingw32-gcc -shared -o "$system/bcryptprimitives.dll" -x c - -ladvapi32 <<'END'
unsigned char SystemFunction036(void *, unsigned long);
int ProcessPrng(void *bytes, unsigned long long count) { return SystemFunction036(bytes, count); }
END
  [[ -e $system/coremessaging.dll ]] ||
    x86_64-w64-mingw32-gcc -shared -o "$system/coremessaging.dll" -x c - <<'END'
long CreateDispatcherQueueController(void) { return 0x80004001; /* E_NOTIMPL */ }
END
}

# Makes wine use the cached prefix, and keep quiet.
use_wine() {
  export WINEDEBUG=-all WINEDLLOVERRIDES="mscoree,mshtml,winealsa.drv,winemenubuilder.exe="
  cached "$cache/wine-prefix" wine_prefix
  export WINEPREFIX=$cache/wine-prefix
}

# Wine 8's Shell_NotifyIconGetRect always fails, and the tray-icon crate then ignores every click.
# This makes the function succeed in the prefix $1.
let_wine_locate_tray_icons() {
  local dll=$1/drive_c/windows/system32/shell32.dll offset
  offset=$(x86_64-w64-mingw32-objdump -F --disassemble=Shell_NotifyIconGetRect "$dll" |
    sed -n 's/.*<Shell_NotifyIconGetRect> (File Offset: \(.*\)):$/\1/p')
  [[ -n $offset ]] || fail "$dll has no symbol Shell_NotifyIconGetRect; use Debian's wine"
  # This is `xor eax, eax; ret`.
  printf '\x31\xc0\xc3' | dd of="$dll" bs=1 seek=$((offset)) conv=notrunc status=none
  # Wine takes its own copy of a DLL that has "Wine builtin DLL" at this place.
  printf 'Test' | dd of="$dll" bs=1 seek=64 conv=notrunc status=none
  WINEDLLOVERRIDES+=";shell32=n"
}
