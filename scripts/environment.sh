# Sourced by the other scripts: moves to the checkout's root and provides `install`.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
venv="${VENV:-.venv}"

# install REQUIREMENT...: into the virtual environment, unless that was done for this setup.cfg.
install() {
    [ -x "$venv/bin/python" ] || "${PYTHON:-python3}" -m venv "$venv"
    local stamp
    stamp="$venv/installed-$( (echo "$PWD" "$@"; cat setup.cfg) | cksum | cut -d' ' -f1)"
    if [ ! -e "$stamp" ]; then
        echo "Installing $* into $venv" >&2
        "$venv/bin/python" -m pip install --quiet "$@"
        touch "$stamp"
    fi
}
