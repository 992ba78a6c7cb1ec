#!/bin/sh
# Builds the two images of the container tests from this machine's own programs, so that no registry is needed.
# A rig has only busybox, rsync and two ssh servers. The one argument is the binary under test.
set -eu
# The system's programs come first: one from a conda environment does not run outside its folder.
PATH=/usr/local/bin:/usr/bin:/usr/sbin:$PATH
here=$(dirname "$0")

# image NAME PROGRAM...
image() {
    name=$1 root=$(mktemp -d)
    shift
    chmod 755 "$root"
    mkdir -p "$root/bin" "$root/etc" "$root/root" "$root/tmp" "$root/run/sshd" "$root/boot"
    chmod 1777 "$root/tmp"
    for program in busybox "$@"; do
        path=$(command -v "$program") || { echo "the container tests need $program" >&2 && exit 1; }
        case $program in /*) cp -L --parents "$path" "$root" ;; *) cp -L "$path" "$root/bin/" ;; esac
        ldd "$path" 2>/dev/null | grep -o '/[^ ]*' | xargs -r cp -L --parents -t "$root"
    done
    for applet in $(busybox --list); do
        [ -e "$root/bin/$applet" ] || ln -s busybox "$root/bin/$applet"
    done
    printf 'root:*:0:0::/root:/bin/sh\nsshd:*:1:1::/run/sshd:/bin/false\n' >"$root/etc/passwd"
    cp "$here/boot.sh" "$root/bin/boot"
    tar -C "$root" --owner=0 --group=0 -c . | docker import - "$name" >/dev/null
    rm -rf "$root"
}

# Since OpenSSH 9.8 the server is several programs.
# shellcheck disable=SC2046
image polysect-test-rig sshd dropbear dropbearkey rsync $(ls /usr/lib/openssh/sshd-* 2>/dev/null)
image polysect-test-host git ssh rsync "$1"
