# shellcheck shell=sh
# The rig's side of a step. It is sent whole with each call, and needs only a POSIX shell.
#
#   sh -c SCRIPT polysect-rig VERB FOLDER OWNER ARG...
#
#   boot                        print a text that changes with each boot
#   lock SECONDS                take the lock, clean up, and print our folder
#   renew SECONDS               extend the lock, and print the status file
#   prepare                     reset the status file
#   run DIR LINE NAME=VALUE...  run a command
#   unlock                      kill what is left, and release the lock
#
# Exit status 75 means that someone else holds the lock. A command's own status goes to the status file,
# since ssh cannot tell a failed command from a broken connection.
verb=$1 dir=$2/polysect me=$3
shift 3

# A container has its host's boot id, so add the start time of its first process.
boot() {
    { cat /proc/sys/kernel/random/boot_id || sysctl -n kern.boottime; cut -d' ' -f22 /proc/1/stat; } 2>/dev/null | tr -d ' \n'
}

# The line has a fixed width and is written in place, so this works on a full disk.
renew() {
    printf '%s %12s %8s\n' "$me" "$(date +%s)" "$1" 1<>lock
}

# Kills whatever a step left running.
sweep() {
    if read -r leader booted 2>/dev/null <group && [ "$booted" = "$(boot)" ]; then
        kill -9 "-$leader" 2>/dev/null
    fi
    rm -f group
    # head names each file. busybox's grep does not see past a zero byte.
    head -n 99999 /proc/[0-9]*/environ 2>/dev/null | tr '\0' '\n' | LC_ALL=C grep -F -e '==> /proc/' -e BISECT_OUT= |
        while read -r line; do
            case $line in
            "==> /proc/"*"/environ <==") stray=${line#*/proc/} ;;
            "BISECT_OUT=$PWD/out") kill -9 "${stray%%/*}" 2>/dev/null ;;
            esac
        done
}

# Leaves out the process $own, which asks, and whose children would never end.
descendants() {
    grep -ls "^PPid:[[:space:]]*$1\$" /proc/[0-9]*/status | cut -d/ -f3 | while read -r child; do
        [ "$child" = "$own" ] || { echo "$child" && descendants "$child"; }
    done
}

# Ends the running command. This shell leads a process group, unless the rig has no way to make one.
end_command() {
    if kill -TERM "-$$"; then
        sleep 2
        kill -9 "-$$"
    fi
    read -r own _ </proc/self/stat
    for process in $(descendants $$); do
        kill -9 "$process"
    done
}

if [ "$verb" = boot ]; then
    boot
    exit 0
fi

if [ "$verb" = lock ]; then
    # We delete files in this folder, so it must be one that we made.
    if [ ! -e "$dir/made-by-polysect" ]; then
        mkdir -p "${dir%/*}" || exit 1
        if mkdir "$dir" 2>/dev/null; then : >"$dir/made-by-polysect"; else sleep 1; fi
        [ -e "$dir/made-by-polysect" ] || { echo "cannot use $dir: name an empty, writable folder" >&2 && exit 1; }
    fi
    cd "$dir" || exit 1
    if [ -e lock ]; then
        # An empty lock may be one that its holder is about to write.
        [ -s lock ] || sleep 1
        read -r holder since span <lock
        age=$(($(date +%s) - ${since:-0}))
        # Ignore the sign: a rig with no hardware clock boots in the past.
        [ "$holder" != "$me" ] && [ "${age#-}" -lt "${span:-0}" ] && exit 75
        mv lock "lock.$$" 2>/dev/null && rm -f "lock.$$"
    fi
    (set -C && : >lock) 2>/dev/null || { [ -e lock ] && exit 75; }
    renew "$1" || exit 1
    sweep
    chmod -R u+rwX out work 2>/dev/null
    rm -rf out
    mkdir -p out work && pwd
    exit
fi

cd "$dir" && read -r holder _ <lock && [ "$holder" = "$me" ] || exit 75
case $verb in
renew)
    renew "$1"
    cat status 2>/dev/null
    exit 0
    ;;
prepare)
    printf '%-40s\n' running >status
    ;;
run)
    folder=$1 line=$2
    shift 2
    echo "$$ $(boot)" >group
    # stdin closes when the agent has cancelled, or has died.
    exec 3<&0
    (trap '' HUP INT TERM && cat <&3; end_command) >/dev/null 2>&1 &
    trap : HUP INT TERM
    (mkdir -p "$folder" && cd "$folder" && exec env "$@" sh -c -- "$line") </dev/null 3<&-
    status=$?
    df -Pk . 2>/dev/null | { read -r _ && read -r _ total _ free _; printf '%-40s\n' "$status $free $total"; } 1<>status
    rm -f group
    kill -9 "-$$" 2>/dev/null
    ;;
unlock)
    sweep
    rm -f lock
    ;;
esac
