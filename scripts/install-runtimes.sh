#!/bin/sh
# install-runtimes.sh FOLDER [latest]: the ACP runtimes that the interop tests run.
set -eu
PATH=$PWD/.peers/node/bin:$PATH
platform=$(node -p 'process.platform + "-" + process.arch')
packages="
@agentclientprotocol/claude-agent-acp@0.117.1
@agentclientprotocol/codex-acp@2.13.0
@aaif/goose-binary-$platform@1.52.0
@google/gemini-cli@0.72.0
opencode-ai@1.19.5
@github/copilot@1.0.102
"
if [ "${2:-}" = latest ]; then
    packages=$(echo "$packages" | sed 's/@[0-9.]*$/@latest/')
fi
mkdir -p "$1"
rm -rf "$1/package.json" "$1/node_modules" # Or npm keeps what is no longer listed here.
# shellcheck disable=SC2086
npm install --prefix "$1" --ignore-scripts --no-audit --no-fund --no-package-lock $packages
npm list --prefix "$1"
