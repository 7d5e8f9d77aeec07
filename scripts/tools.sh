# shellcheck shell=bash
# Sourced by checks and linters for tools that Debian lacks; scripts/setup installs those that it has.

tools=${XDG_CACHE_HOME:-$HOME/.cache}/kfresh/tools

fail() {
  echo "${0##*/}: $*" >&2
  exit 1
}

# from_conda_forge COMMAND PACKAGE
from_conda_forge() {
  command -v "$1" >/dev/null && return
  PATH=$PATH:$tools/$2/bin
  command -v "$1" >/dev/null && return
  local conda
  conda=$(type -P micromamba || type -P conda) || fail "install $1, or micromamba to fetch it"
  "$conda" create --quiet --yes --prefix "$tools/$2" --override-channels --channel conda-forge "$2"
}

# from_pypi REQUIREMENTS_FILE: a virtual environment for each content of that file.
from_pypi() {
  local venv
  venv=$tools/python-$(cksum <"$1" | cut -d' ' -f1)
  if [ ! -e "$venv/complete" ]; then
    python3 -c "import ensurepip" 2>/dev/null || scripts/setup python3-venv
    python3 -m venv --clear "$venv"
    "$venv/bin/pip" install --quiet --disable-pip-version-check --requirement "$1"
    touch "$venv/complete"
  fi
  PATH=$venv/bin:$PATH
}
