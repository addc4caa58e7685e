#!/usr/bin/env bash
# The everyday commands of the project. Run it without arguments to list them.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"

usage() {
    cat <<'EOF'
usage: ./x COMMAND [ARGUMENTS]

  test    lint, then run every test; with arguments, only `cargo test`, which gets them
  lint    check formatting and types, and run clippy, eslint, ruff and shellcheck
  fuzz    fuzz TARGET, or each of tests/fuzz in turn, for SECONDS (600): ./x fuzz [TARGET] [SECONDS]
  fmt     format the code
  console build console/ into crates/freshet/assets, which is committed
  demo    start a server with a live pipeline; arguments go to `freshet demo`
  archive build the release archive; arguments go to deploy/archive
  bench   build for release and run the benchmarks; arguments go to `freshet-bench`
  soak    build for release and run the fault soak; see `./x soak --help`
  load    build for release and run the load trial; see `./x load --help`
  events  build for release and run the trial of an endless stream; see `./x events --help`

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
    { has cc && has c++ && has make; } || install_package build-essential
    # librdkafka is compiled from source, against the system's OpenSSL and zlib.
    has pkg-config || install_package pkg-config
    pkg-config --exists openssl || install_package libssl-dev
    pkg-config --exists zlib || install_package zlib1g-dev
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

# The newest PostgreSQL, as a second upstream. It refuses to run as root, and so must be where others can reach it.
need_newest_postgres() {
    local home=$PWD/target/tools/postgresql
    if [[ $EUID -eq 0 ]]; then
        home=/opt/freshet-tests/postgresql
    fi
    need_tools
    [[ -x $home/bin/initdb ]] || micromamba create --yes --quiet --prefix "$home" --channel conda-forge postgresql
    [[ $EUID -ne 0 ]] || ln --symbolic --force --no-dereference "$home" target/tools/postgresql
}

# An upstream for the tests, the soak and the benchmarks. It goes where the newest PostgreSQL does.
need_mysql() {
    local home=$PWD/target/tools/mysql
    if [[ $EUID -eq 0 ]]; then
        home=/opt/freshet-tests/mysql
    fi
    need_tools
    [[ -x $home/bin/mysqld && -x $home/bin/mysql ]] ||
        micromamba create --yes --quiet --prefix "$home" --channel conda-forge 'mysql-server>=9.6' mysql-client
}

# Only the console's developers and its tests need Node.js: the binary is built from committed assets.
need_console_packages() {
    has npm || install_package npm
    if [[ ! console/node_modules/.package-lock.json -nt console/package-lock.json ]]; then
        (cd console && npm ci)
    fi
}

# The Python clients that tests/clients runs, and ruff.
need_python_packages() {
    local home=target/clients/python
    if ! cmp --quiet tests/clients/requirements.txt $home/requirements.txt; then
        python3 -c 'import ensurepip' 2>/dev/null || install_package python3-venv
        python3 -m venv --clear $home
        $home/bin/pip install --quiet --no-compile --requirement tests/clients/requirements.txt
        cp tests/clients/requirements.txt $home
    fi
}

need_clients() {
    need_python_packages
    has npm || install_package npm
    [[ -d target/clients/node_modules/pg ]] || npm install --silent --no-save --prefix target/clients pg@8
    has javac || install_package default-jdk-headless
    [[ -f /usr/share/java/postgresql.jar ]] || install_package libpostgresql-jdbc-java
    # `dbt debug` looks for it.
    has git || install_package git
}

# S3 and Kubernetes for the tests, and the means to put hosts in network namespaces.
need_tools() {
    if [[ ! -x target/tools/bin/helm ]]; then
        has micromamba || fail "install micromamba, then run this again"
        micromamba create --yes --quiet --prefix "$PWD/target/tools" --channel conda-forge \
            minio-server etcd kubernetes-server kubernetes-helm
    fi
    has ip || install_package iproute2
    has nft || install_package nftables
}

# Copies the jars that FOLDER/NAME/pom.xml asks for to target/tools/NAME, and unpacks any archive of them.
need_jars() {
    local pom=${2:-tests/kafka}/$1/pom.xml home=$PWD/target/tools/$1
    need_tools
    has java || install_package default-jdk-headless
    if ! cmp --quiet "$pom" "$home/pom.xml"; then
        has mvn || install_package maven
        rm -rf "$home"
        mvn --quiet --batch-mode --file "$pom" -DoutputDirectory="$home" \
            org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies
        find "$home" -maxdepth 1 -name '*.tar.gz' -execdir tar --extract --no-same-owner --file {} ';' -delete
        cp "$pom" "$home"
    fi
}

lint_clients() {
    need_python_packages
    target/clients/python/bin/ruff check --quiet tests examples
    target/clients/python/bin/ruff format --quiet --check tests examples
    console/node_modules/.bin/eslint --config console/eslint.config.js tests/clients
}

in_console() {
    need_console_packages
    npm --prefix console run --silent "$@"
}

test_console() {
    has chromium || [[ -n ${CHROMIUM:-} ]] || install_package chromium
    in_console build -- --logLevel warn
    diff --brief --recursive console/dist crates/freshet/assets || fail "the built console is stale: run ./x console"
    in_console test
}

# Whether `freshet-bench`, given the other arguments, runs the benchmark that the first names, at full size.
measures() {
    local benchmark=$1
    shift
    [[ " $*" != *" -"* ]] && [[ $# -eq 0 || " $* " == *" $benchmark "* ]]
}

need_dbsp() {
    [[ -z ${DBSP_BIN:-} ]] || return 0
    cargo build --release --locked --manifest-path bench/peers/dbsp/Cargo.toml --target-dir bench/peers/dbsp/target
    export DBSP_BIN=$PWD/bench/peers/dbsp/target/release/dbsp-nexmark
}

need_flink() {
    export FLINK_HOME=$PWD/target/tools/flink
    need_jars flink bench/peers
    javac -nowarn -cp "$FLINK_HOME/*" -d "$FLINK_HOME" bench/peers/flink/Nexmark.java
}

need_duckdb() {
    [[ -z ${DUCKDB_BIN:-} ]] || return 0
    export DUCKDB_BIN=$PWD/target/duckdb/bin/duckdb
    if [[ ! -x $DUCKDB_BIN ]]; then
        python3 -c 'import ensurepip' 2>/dev/null || install_package python3-venv
        python3 -m venv target/duckdb
        target/duckdb/bin/pip install --quiet duckdb-cli==2.0.1
    fi
}

lint() {
    need_rust
    need_component fmt rustfmt
    need_component clippy clippy
    has shellcheck || install_package shellcheck
    cargo fmt --all --check
    rustfmt --edition 2024 --check bench/peers/dbsp/src/main.rs
    shellcheck x .ci/run deploy/archive tests/fuzz/run tests/fuzz/instrument
    cargo clippy --workspace --all-targets -- -D warnings
    in_console lint
    lint_clients
}

command=${1:-help}
shift || true
case $command in
test)
    lint
    need_postgres
    need_newest_postgres
    need_mysql
    # This package has the program, and no service.
    [[ -x /usr/sbin/mariadbd ]] || install_package mariadb-server-core
    need_clients
    need_tools
    need_jars broker
    need_jars debezium
    need_jars registry
    if [[ $EUID -ne 0 && $# -eq 0 ]]; then
        echo "x: skipping the tests in network namespaces, which need root" >&2
        cargo test --workspace -- --skip in_namespaces
    else
        cargo test --workspace "$@"
    fi
    if [[ $# -eq 0 ]]; then
        test_console
    fi
    ;;
lint)
    lint
    ;;
fuzz)
    need_rust
    exec tests/fuzz/run "$@"
    ;;
fmt)
    need_rust
    need_component fmt rustfmt
    cargo fmt --all
    rustfmt --edition 2024 bench/peers/dbsp/src/main.rs
    in_console format
    need_python_packages
    target/clients/python/bin/ruff format --quiet tests examples
    ;;
console)
    in_console build -- --outDir ../crates/freshet/assets --emptyOutDir
    ;;
demo)
    need_rust
    exec cargo run --release --bin freshet -- demo "$@"
    ;;
archive)
    need_rust
    exec deploy/archive "$@"
    ;;
bench)
    need_rust
    need_postgres
    need_tools
    need_mysql
    need_jars broker
    if measures nexmark "$@"; then need_dbsp; need_flink; fi
    if measures tpch "$@" || measures analytics "$@"; then need_duckdb; fi
    cargo build --release --package freshet
    exec cargo run --release --package freshet-bench -- "$@"
    ;;
soak | load | events)
    need_rust
    need_postgres
    if [[ $command == soak ]]; then need_jars broker; fi
    if [[ $command == soak ]]; then need_mysql; fi
    [[ -n ${FRESHET_BIN:-} ]] || cargo build --release --package freshet
    exec cargo run --release --package freshet-trials -- "$command" "$@"
    ;;
help | -h | --help)
    usage
    ;;
*)
    usage >&2
    exit 2
    ;;
esac
