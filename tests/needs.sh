# shellcheck shell=sh
# Finds out what this machine lacks, and installs it. examples/demo.sh, tests/run and .ci/run source this file.
#
# A script states its needs with the `need` functions, and then calls `install_needs` once. A need is checked by
# looking for the program, so one that came from outside the package manager counts.

# Debian keeps servers here, which is not on an ordinary user's PATH.
PATH=$PATH:/usr/sbin:/sbin

missing_packages=
missing_list=
services_to_disable=

fail() {
    printf 'error: %s\n' "$*" >&2
    exit 1
}

has() {
    command -v "$1" >/dev/null
}

# is_at_least VERSION OLDEST
is_at_least() {
    printf '%s\n' "$2" "$1" | sort -C -V
}

# need 'PACKAGE...' PURPOSE CHECK...: notes the Debian packages as missing, unless the check passes.
need() {
    packages=$1 purpose=$2
    shift 2
    "$@" >/dev/null 2>&1 && return
    missing_packages="$missing_packages $packages"
    missing_list="$missing_list
  $packages: $purpose"
}

# need_server PACKAGE PURPOSE PROGRAM SERVICE: the tests start their own copy, so the package's service must not run.
need_server() {
    need "$1" "$2" has "$3"
    has "$3" || services_to_disable="$services_to_disable $4"
}

compiles_c() {
    echo '#include <stdio.h>' | cc -E -
}

need_c_compiler() {
    need 'gcc libc6-dev' 'a C compiler and its headers' compiles_c
}

need_git() {
    need git 'the repositories to bisect' has git
}

# need_rust MANIFEST: stops unless Rust is as new as the workspace's manifest asks.
need_rust() {
    # A shell that was open while rustup was installed does not have this on its PATH yet.
    has cargo || PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin
    oldest=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' "$1")
    has cargo || fail "polysect needs Rust $oldest or later; install it from https://rustup.rs"
    installed=$(cargo --version | cut -d' ' -f2)
    is_at_least "$installed" "$oldest" ||
        fail "polysect needs Rust $oldest or later, and this machine has ${installed:-none}; run: rustup default stable && rustup update"
}

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# Debian starts a server as soon as it is installed, unless this file forbids it. It is there only for the installation.
# shellcheck disable=SC2016
install_without_starting='
    policy=/usr/sbin/policy-rc.d
    if [ ! -e $policy ]; then
        trap "rm -f $policy" EXIT
        trap "exit 1" HUP INT TERM
        printf "#!/bin/sh\nexit 101\n" >$policy && chmod +x $policy
    fi
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" </dev/null >/dev/null
'

# The lists hold words, which must be split.
# shellcheck disable=SC2086
install_needs() {
    [ -n "$missing_packages" ] || return 0
    echo "This machine lacks these Debian packages:$missing_list" >&2
    has apt-get || fail "there is no apt-get here; install the same programs with your package manager, and run this again"
    if [ "$(id -u)" = 0 ]; then
        echo "Installing them with apt-get." >&2
    elif has sudo; then
        echo "Installing them with sudo apt-get." >&2
    else
        fail "there is no sudo here; as root, run: apt-get update && apt-get install$missing_packages"
    fi

    # One broken source fails the update, and yet the packages may be had from the others.
    as_root apt-get update -qq || true
    as_root sh -c "$install_without_starting" sh $missing_packages ||
        fail "the installation failed; as root, run: apt-get update && apt-get install$missing_packages"

    for service in $services_to_disable; do
        echo "Disabling the new $service service, so that it does not start at the next boot." >&2
        as_root update-rc.d "$service" disable
    done
    missing_packages='' missing_list='' services_to_disable=''
}
