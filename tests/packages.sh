#!/bin/sh
# Installs polysect in each of the three ways, and runs a bisect with each, outside the checkout. It takes the commit at
# HEAD, and is too slow for CI. Arguments go to `cargo install`: --debug is much faster.
set -eu
checkout=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-$checkout/target/packages}"
mkdir -p "$CARGO_TARGET_DIR"
CARGO_TARGET_DIR=$(cd "$CARGO_TARGET_DIR" && pwd)
git clone --quiet "$checkout" "$work/source"
cd "$work"

# bisect_with FOLDER_OF_THE_BINARIES
bisect_with() (
    PATH=$1:$PATH
    export POLYSECT_STATE_DIR="$work/state"
    [ -x "$1/polysect" ] && [ -x "$1/git-polysect" ] || exit
    cd "$work/history"
    for program in polysect "git polysect"; do
        rm -rf "$POLYSECT_STATE_DIR"
        $program run --json --good HEAD~19 -j 2 --test '! [ -e file-13 ]' >"$work/result"
        grep "\"culprit\": \"$(git rev-parse HEAD~7)\"" "$work/result"
    done
)

git init --quiet history
for number in $(seq 20); do
    touch "history/file-$number"
    git -C history add .
    git -C history -c user.name=Dev -c user.email=dev@example.org -c commit.gpgSign=false commit -qm "Change $number"
done

echo "== From a git URL"
cargo install --locked --git "file://$work/source" --root "$work/from-git" "$@" polysect
bisect_with "$work/from-git/bin"

echo "== From the packaged crates"
rm -rf "$CARGO_TARGET_DIR/package"
# The install below is the verification.
(cd source && cargo package --workspace --locked --no-verify)
mkdir crates
for crate in "$CARGO_TARGET_DIR"/package/*.crate; do
    tar -xzf "$crate" -C crates
done
# The crates ask the registry for each other, and must get these instead.
echo '[patch.crates-io]' >patch.toml
for folder in crates/polysect-[a-z]*; do
    name=${folder#crates/}
    echo "${name%%-[0-9]*} = { path = \"$work/$folder\" }" >>patch.toml
done
# That changes their entries in the lock file, so it cannot be --locked until they are entered. The rest stays pinned.
(cd crates/polysect-[0-9]* && cargo tree --depth 0 --config "$work/patch.toml")
cargo install --locked --path crates/polysect-[0-9]* --config "$work/patch.toml" --root "$work/from-crates" "$@"
bisect_with "$work/from-crates/bin"

echo "== From the .deb"
package=$(source/deploy/deb/build.sh from-crates/bin "$work")
dpkg --extract "$package" from-deb
bisect_with "$work/from-deb/usr/bin"

echo "All three work."
