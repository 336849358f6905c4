#!/usr/bin/env bash
# Installs the clients into build/venv, and runs their tests against a build of Gyre.
#
# Usage: tests/clients/run.sh GYRED GYRE [PYTEST_OPTION...]
set -euo pipefail
if (($# < 2)); then
  echo "usage: tests/clients/run.sh GYRED GYRE [PYTEST_OPTION...]" >&2
  exit 2
fi
gyred=$(realpath "$1")
gyre=$(realpath "$2")
cd "$(dirname "$0")"

venv=$(realpath ../..)/build/venv
[[ -x $venv/bin/pip ]] || python3 -m venv "$venv"
"$venv/bin/pip" install --quiet --disable-pip-version-check --requirement requirements.txt
exec "$venv/bin/python" -m pytest --gyred="$gyred" --gyre="$gyre" "${@:3}"
