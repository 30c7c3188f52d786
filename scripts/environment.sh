# Sourced by the other scripts: moves to the checkout's root and provides the installers.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
venv="${VENV:-.venv}"
# Installs skip compiling, which is half of their time. What is really used is compiled on import.
unset PYTHONDONTWRITEBYTECODE

# install REQUIREMENT...: into the virtual environment, unless that was done for this setup.cfg.
install() {
    [ -x "$venv/bin/python" ] || "${PYTHON:-python3}" -m venv "$venv"
    local stamp
    stamp="$venv/installed-$( (echo "$PWD" "$@"; cat setup.cfg) | cksum | cut -d' ' -f1)"
    if [ ! -e "$stamp" ]; then
        echo "Installing $* into $venv" >&2
        "$venv/bin/python" -m pip install --quiet --no-compile "$@"
        touch "$stamp"
    fi
}

# Before whatever depends on it, which would take the newest release.
install_torch() {
    install torch==2.13.0
}

# For tests/compatibility: each release in an environment of its own, from this clone's history.
install_releases() {
    local commit releases="$venv/releases"
    for commit in $(cat tests/compatibility/releases.txt); do
        if git cat-file -e "$commit" 2>/dev/null; then
            venv="$releases/$commit" install "git+file://$PWD@$(git rev-parse "$commit")"
        else
            echo "Some tests need the release $commit; run: git fetch --unshallow" >&2
        fi
    done
}

# A Python without the GIL, from conda-forge.
install_free_threaded() {
    local place="$venv/free-threaded"
    if ! command -v micromamba >/dev/null; then
        echo "One test needs a free-threaded Python; install micromamba" >&2
        return
    fi
    [ -x "$place/bin/python" ] || micromamba create --quiet --yes --prefix "$(realpath "$venv")/free-threaded" \
        --override-channels --channel conda-forge python-freethreading=3.14 pip >/dev/null
    venv="$place" install -e .
}

# ESLint and tsc, for the page's scripts.
install_node_tools() {
    command -v npm >/dev/null || install_system_packages nodejs npm
    if [ ! node_modules/.package-lock.json -nt package-lock.json ]; then
        npm ci --silent --no-audit --no-fund
    fi
}

install_system_packages() {
    if command -v apt-get >/dev/null && ! dpkg -s "$@" >/dev/null 2>&1; then
        local as_root=()
        [ "$(id -u)" = 0 ] || as_root=(sudo -n)
        if "${as_root[@]}" true 2>/dev/null; then
            echo "Installing system packages" >&2
            "${as_root[@]}" apt-get update -qq
            "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
                apt-get install -qq -y --no-install-recommends "$@" >/dev/null
        else
            echo "Some checks need: sudo apt-get install $*" >&2
        fi
    fi
}

install_test_tools() {
    # For the window tests: a virtual screen, a window manager, and what Tk and Qt link against.
    # For the page's tests: two browsers, and programs that render PDF and SVG.
    # For the tests of the terminal and of lettering: tmux, and fonts with emoji and Devanagari.
    # For the network tests: a libzmq with PGM, and the tools that build and disturb test networks.
    # For the launchers' tests: Open MPI, MPICH and Slurm.
    local system_packages=(
        xvfb xdotool openbox python3-tk libegl1 libgl1 libdbus-1-3 libfontconfig1 libxkbcommon-x11-0
        libxcb-cursor0 libxcb-icccm4 libxcb-keysyms1 libxcb-shape0 libxcb-xkb1
        chromium firefox-esr poppler-utils librsvg2-bin
        tmux fontconfig fonts-noto-color-emoji fonts-lohit-deva
        libzmq5 iproute2 nftables util-linux hostname
        openmpi-bin mpich slurmctld slurmd slurm-client gcc libc6-dev
    )
    install_system_packages "${system_packages[@]}"
    install -e '.[test]'
}
