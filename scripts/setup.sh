#!/usr/bin/env bash
# Installs what is missing to build Trimaran, and with --tests what its tests need too.
# The other scripts source this file; it can also be run. It is quick when nothing is missing.
set -euo pipefail

root=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
cache=${XDG_CACHE_HOME:-$HOME/.cache}/trimaran
# Exactly the version that the librocksdb-sys crate bundles, whose headers the bindings come from.
rocksdb_version=11.8.1
PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin:$cache/linters/bin

say() { echo "setup: $*" >&2; }
die() { say "$@"; exit 1; }
has() { command -v "$1" >/dev/null; }

has_system_tool() { PATH=$PATH:/usr/sbin:/sbin has "$1"; }

has_libfaketime() {
  compgen -G '/usr/lib*/faketime/libfaketimeMT.so.1' >/dev/null ||
    compgen -G '/usr/lib/*/faketime/libfaketimeMT.so.1' >/dev/null
}

has_libclang() {
  compgen -G "${LIBCLANG_PATH:-/nowhere}/libclang*" >/dev/null ||
    compgen -G '/usr/lib/llvm-*/lib/libclang.so*' >/dev/null ||
    compgen -G '/usr/lib64/libclang.so*' >/dev/null ||
    compgen -G '/usr/lib/libclang.so*' >/dev/null
}

has_jdk() {
  local version
  version=$(javac -version 2>&1 | sed -n 's/^javac \([0-9]*\).*/\1/p') && [ "${version:-0}" -ge 17 ]
}

# Usage: need WHAT DEBIAN-PACKAGE FEDORA-PACKAGE CHECK...
need() {
  local what=$1 debian=$2 fedora=$3 sudo=()
  shift 3
  "$@" && return
  [ "$(id -u)" = 0 ] || sudo=(sudo)
  say "installing $what"
  if has apt-get; then
    # One unreachable source fails the update, though the package may still be there to install.
    "${sudo[@]}" apt-get update -qq >&2 || true
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "$debian" >&2 || true
  elif has dnf; then
    "${sudo[@]}" dnf install -q -y "$fedora" >&2 || true
  fi
  "$@" || die "please install $what (Debian and Ubuntu: $debian; Fedora: $fedora), then run this again"
}

install_prebuilt_rocksdb() {
  local prefix=$1 conda
  for conda in micromamba mamba conda; do
    has $conda || continue
    say "installing RocksDB $rocksdb_version from conda-forge"
    $conda create -q -y -p "$prefix" --override-channels -c conda-forge "rocksdb=$rocksdb_version" >&2 && return
    rm -rf "$prefix"
  done
  return 1
}

# Cargo would repeat this for each profile, and whenever the features of a build dependency shift.
compile_bundled_rocksdb() {
  local prefix=$1 library
  say "compiling RocksDB $rocksdb_version once, which takes a quarter of an hour on two cores"
  rm -f "$root/.cargo/config.toml"
  (cd "$root" && env -u ROCKSDB_LIB_DIR -u CARGO_BUILD_BUILD_DIR \
    cargo build --locked --release --package librocksdb-sys --target-dir "$prefix/target" >&2)
  library=$(find "$prefix/target" -name librocksdb.a -print -quit)
  [ -n "$library" ] || die "the build left no librocksdb.a under $prefix/target"
  mkdir -p "$prefix/lib"
  mv "$library" "$prefix/lib/"
  rm -rf "$prefix/target"
}

toml_text() { printf '%s' "$1" | sed 's/[\\"]/\\&/g'; }

# Points plain `cargo` commands at a RocksDB that is built already.
provide_rocksdb() {
  local prebuilt=$cache/rocksdb-$rocksdb_version compiled=$cache/rocksdb-$rocksdb_version-static
  local file=$root/.cargo/config.toml lib settings
  grep -q "^version = \".*+$rocksdb_version\"" "$root/Cargo.lock" ||
    die "Cargo.lock no longer has RocksDB $rocksdb_version; change rocksdb_version in scripts/setup.sh"
  if [ -e "$file" ] && ! grep -q ROCKSDB_LIB_DIR "$file"; then
    die "$file was not written by this script; move its settings to ~/.cargo/config.toml"
  fi
  if [ ! -e "$prebuilt/lib/librocksdb.so" ] && [ ! -e "$compiled/lib/librocksdb.a" ]; then
    install_prebuilt_rocksdb "$prebuilt" || compile_bundled_rocksdb "$compiled"
  fi
  if [ -e "$prebuilt/lib/librocksdb.so" ]; then
    lib=$(toml_text "$prebuilt/lib")
    settings=("ROCKSDB_LIB_DIR = \"$lib\"" '[build]' "rustflags = [\"-Clink-arg=-Wl,-rpath,$lib\"]")
  else
    settings=("ROCKSDB_LIB_DIR = \"$(toml_text "$compiled/lib")\"" 'ROCKSDB_STATIC = "1"')
  fi
  mkdir -p "$root/.cargo"
  printf '%s\n' '[env]' "${settings[@]}" | cmp -s - "$file" || printf '%s\n' '[env]' "${settings[@]}" >"$file"
}

provide_python_linters() {
  has ruff && has mypy && has yamllint && has check-jsonschema && has kubernetes-validate && return
  say "installing the linters for Python and YAML"
  python3 -m venv "$cache/linters"
  "$cache/linters/bin/pip" install --quiet 'ruff==0.17.8' 'mypy==2.5.0' \
    'yamllint==1.38.0' 'check-jsonschema==0.40.0' 'kubernetes-validate==1.37.0' >&2
}

set_up_build() {
  [ "$(uname -s)" = Linux ] || die "Trimaran runs on Linux"
  has cargo || die "please install Rust from https://rustup.rs, then run this again"
  need "a C++ compiler" g++ gcc-c++ has c++
  need libclang libclang-dev clang-devel has_libclang
  mkdir -p "$cache"
  # Checkouts share the cache, so they take turns to fill it.
  (flock 9 && provide_rocksdb) 9>"$cache/setup.lock"
  # Cargo ignores the flags in its configuration when this is set.
  if [ -n "${RUSTFLAGS+set}" ]; then export RUSTFLAGS="$RUSTFLAGS -Clink-arg=-Wl,-rpath,$cache/rocksdb-$rocksdb_version/lib"; fi
}

set_up_java() {
  local jdk=default-jdk-headless
  # The default is older than 17 on some releases, which then offer 17 by name.
  if has apt-cache && apt-cache show openjdk-17-jdk-headless >/dev/null 2>&1; then jdk=openjdk-17-jdk-headless; fi
  need "a JDK, 17 or later" $jdk java-latest-openjdk-devel has_jdk
  need Maven maven maven has mvn
  need "Python 3" python3 python3 has python3
}

set_up_examples() {
  need "Python 3 with venv" python3-venv python3 python3 -c 'import ensurepip'
  need iproute2 iproute2 iproute has_system_tool ip
}

set_up_linters() {
  mkdir -p "$cache"
  set_up_examples
  need ShellCheck shellcheck ShellCheck has shellcheck
  (flock 9 && provide_python_linters) 9>"$cache/setup.lock"
}

# Only root's runs use these.
set_up_faults() {
  [ "$(id -u)" = 0 ] || return 0
  need iproute2 iproute2 iproute has_system_tool ip
  need nftables nftables nftables has_system_tool nft
  need e2fsprogs e2fsprogs e2fsprogs has_system_tool mkfs.ext4
  need libfaketime libfaketime libfaketime has_libfaketime
}

set_up_tests() {
  set_up_build
  set_up_faults
  set_up_java
  set_up_linters
  if ! { cargo fmt --version && cargo clippy --version; } >/dev/null 2>&1; then
    rustup component add rustfmt clippy || die "please install rustfmt and clippy, then run this again"
  fi
}

if [ "${BASH_SOURCE[0]}" = "$0" ]; then
  case ${1:-} in
    "") set_up_build ;;
    --tests) set_up_tests ;;
    *) die "usage: scripts/setup.sh [--tests]" ;;
  esac
fi
