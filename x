#!/usr/bin/env bash
# The everyday commands of the project. Run it without arguments to list them.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"

usage() {
    cat <<'EOF'
usage: ./x COMMAND [ARGUMENTS]

  test    lint, then run every test; arguments go to `cargo test`
  lint    check formatting, and run clippy and shellcheck
  fmt     format the code
  demo    start a server with a live pipeline; arguments go to `freshet demo`
  bench   build for release and run the benchmarks; arguments go to `freshet-bench`

A command installs the tools that it needs if they are missing.
EOF
}

fail() {
    echo "x: $*" >&2
    exit 1
}

has() {
    command -v "$1" >/dev/null
}

install_package() {
    has apt-get || fail "install $1, then run this again"
    local as_root=(env)
    if [[ $EUID -ne 0 ]]; then
        as_root=(sudo)
    fi
    echo "x: installing $1" >&2
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends "$1"
}

need_rust() {
    has cargo || fail "install Rust with rustup, then run this again"
    has cc || install_package build-essential
}

# Takes a cargo subcommand and the rustup component that provides it.
need_component() {
    cargo "$1" --version >/dev/null 2>&1 || rustup component add "$2"
}

# PostgreSQL is the oracle of the tests and the yardstick of the benchmarks.
need_postgres() {
    if ! has pg_config || [[ ! -x "$(pg_config --bindir)/initdb" ]]; then
        install_package postgresql
    fi
}

lint() {
    need_rust
    need_component fmt rustfmt
    need_component clippy clippy
    has shellcheck || install_package shellcheck
    cargo fmt --all --check
    shellcheck x .ci/run
    cargo clippy --workspace --all-targets -- -D warnings
}

command=${1:-help}
shift || true
case $command in
test)
    lint
    need_postgres
    cargo test --workspace "$@"
    ;;
lint)
    lint
    ;;
fmt)
    need_rust
    need_component fmt rustfmt
    cargo fmt --all
    ;;
demo)
    need_rust
    exec cargo run --release --bin freshet -- demo "$@"
    ;;
bench)
    need_rust
    need_postgres
    cargo build --release --package freshet --package freshet-bench
    exec cargo run --release --package freshet-bench -- "$@"
    ;;
help | -h | --help)
    usage
    ;;
*)
    usage >&2
    exit 2
    ;;
esac
