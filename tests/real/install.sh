#!/bin/sh
# Installs what the tests in this folder need and the machine lacks.
# PYTHON names an interpreter that has the project's `real` extra.
set -eu

here=$(cd "$(dirname "$0")" && pwd)
cache=$here/../../.cache
mkdir -p "$cache"

need() {
    command -v "$1" >/dev/null || { echo "$2" >&2; exit 1; }
}

if ! command -v initdb >/dev/null && ! ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1; then
    need apt-get "PostgreSQL is missing. Install it, and put its initdb on PATH."
    if [ "$(id -u)" = 0 ]; then sudo=; else sudo=sudo; fi
    $sudo apt-get update -qq
    $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends postgresql
fi

if ! command -v llama-server >/dev/null && [ ! -x "$cache/llama/bin/llama-server" ]; then
    need micromamba "llama-server is missing. Put it on PATH, or install micromamba so that this script can fetch it."
    micromamba create -y -q -p "$cache/llama" --override-channels -c conda-forge 'llama.cpp=*=cpu*'
fi

if [ ! -f "$cache/smollm2.gguf" ]; then
    HF_HUB_CACHE=$cache/huggingface "${PYTHON:-python3}" "$here/convert_model.py" "$cache/smollm2.gguf"
fi
