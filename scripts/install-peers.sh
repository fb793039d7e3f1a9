#!/bin/sh
# Install the outside programs that the interop tests run, under .peers/.
set -eu
mkdir -p .peers

# buzzkit needs Python 3.12 or later.
sh scripts/make-venv.sh .peers/python 3.12
.peers/python/bin/pip install --quiet --disable-pip-version-check \
    buzzkit==0.3.1 nostr-sdk==0.44.8 nostr-relay==1.14

command -v micromamba >/dev/null || { echo "The interop tests need micromamba."; exit 1; }
micromamba create --yes --quiet --prefix "$PWD/.peers/postgres" --channel conda-forge postgresql=18
micromamba create --yes --quiet --prefix "$PWD/.peers/kubernetes" --channel conda-forge \
    kubernetes-server=1.34 etcd

micromamba create --yes --quiet --prefix "$PWD/.peers/node" --channel conda-forge nodejs=22
micromamba create --yes --quiet --prefix "$PWD/.peers/gh" --channel conda-forge gh=2.102.0

sh scripts/install-runtimes.sh .peers
