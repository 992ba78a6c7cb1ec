#!/bin/sh
# Makes a small history of a price calculator, with a stretch that does not build and a bug inside that stretch, and
# bisects it. Any arguments go to `polysect run`.
#
# It installs git and a C compiler if they are missing, and builds polysect unless that is on PATH or named by POLYSECT.
set -eu

project=$(cd "$(dirname "$0")/.." && pwd)
# shellcheck source=tests/needs.sh
. "$project/tests/needs.sh"

POLYSECT=${POLYSECT:-$(command -v polysect || true)}
[ -n "$POLYSECT" ] || need_rust "$project/Cargo.toml"
need_c_compiler
need_git
install_needs
if [ -z "$POLYSECT" ]; then
    echo "Building polysect. The first time, this takes several minutes." >&2
    cd "$project"
    cargo build --locked --bin polysect
    POLYSECT=$(realpath "${CARGO_TARGET_DIR:-target}")/debug/polysect
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export POLYSECT_STATE_DIR="$work/state"
git init -q -b main "$work/till"
cd "$work/till"

commit() {
    git add -A
    git -c user.name=Example -c user.email=example@example.org -c commit.gpgSign=false commit -qm "$1"
}

edit() {
    sed "$2" "$1" >edited && mv edited "$1"
}

cat >tax.c <<'END'
int with_tax(int cents) {
    return (cents * 120 + 50) / 100;
}
END
cat >till.c <<'END'
#include <stdio.h>
#include <stdlib.h>

int with_tax(int cents);

int main(int count, char **prices) {
    int net = 0;
    for (int i = 1; i < count; i++)
        net += atoi(prices[i]);
    printf("%d\n", with_tax(net));
    return 0;
}
END
echo /till >.gitignore
commit "Add the till"
git tag v1.0

for number in $(seq 1 60); do
    case $number in
    22) edit till.c 's/int net = 0;/cents net = 0;/' && commit "Give amounts a type of their own" ;;
    29) edit tax.c 's|(cents \* 120 + 50) / 100|cents * 120 / 100|' && commit "Round the tax once, at the end" ;;
    37) edit till.c 's/^int with_tax/typedef int cents; &/' && echo "Builds again." >NEWS && commit "Declare the type" ;;
    *) echo "Item $number" >>catalogue.txt && commit "Stock item $number" ;;
    esac
done

# 2 + 2 cents and a fifth more is 4.8, which should round to 5.
cat >repro.sh <<'END'
#!/bin/sh
[ "$(./till 2 2)" = 5 ]
END
chmod +x repro.sh

"$POLYSECT" run --good v1.0 -j 4 --build 'cc -o till till.c tax.c' "$@" -- ./repro.sh
