"""The `buzz-backend-kubernetes` command, and the two checks that a Pod runs on itself."""

import importlib
import os
import sys
from pathlib import Path

from buzz_agents.backends import preflight
from buzz_agents.backends.kubernetes import manifests
from buzz_agents.backends.kubernetes.config import PodConfig
from buzz_agents.backends.launch import KEY_FILE_VARIABLE, PACK_VARIABLE, Launch
from buzz_agents.backends.protocol import Backend
from buzz_agents.config.deploy_payload import RemovalRequest
from buzz_agents.readiness import is_ready
from buzz_core.client.identity import Identity
from buzz_core.errors import BuzzError, NotFound
from buzz_core.local import files
from buzz_core.local.keyfile import read_keys
from buzz_core.local.process_lock import ProcessLock
from buzz_core.nostr.address import RelayAddress


def main() -> None:
    try:
        match sys.argv[1:]:
            case [manifests.CHECK, runtime]:
                _check(runtime)
            case [manifests.IS_READY, key]:
                sys.exit(0 if is_ready(ProcessLock(files.agent_folder(key, files.home()))) else 1)
            case _:
                about = "Runs the agent as a Pod in a cluster from your kubeconfig."
                limit = manifests.MAX_PACK_BYTES
                Backend("Kubernetes", about, PodConfig, _deploy, _remove, limit).serve()
    except BuzzError as error:
        sys.exit(str(error))


def _deploy(launch: Launch, config: PodConfig) -> None:
    manifests.check_size(launch, config)
    _require_client()
    from buzz_agents.backends.kubernetes import cluster, rollout  # Late: it takes a second.

    rollout.deploy(cluster.Cluster(config.context, config.namespace), launch, config)


def _remove(removal: RemovalRequest, config: PodConfig) -> bool:
    _require_client()
    from buzz_agents.backends.kubernetes import cluster, rollout  # Late, as above.

    return rollout.remove(cluster.Cluster(config.context, config.namespace), removal.pubkey)


def _require_client() -> None:
    try:
        importlib.import_module("kubernetes")
    except ModuleNotFoundError:
        raise NotFound(
            "The Kubernetes client is not installed. Install buzz-tui with its extra: "
            "pip install '.[kubernetes]'."
        ) from None


def _check(runtime: str) -> None:
    remedy = "Build an image that has it."
    preflight.check_runtime(runtime, None, remedy)
    if pack_file := os.environ.get(PACK_VARIABLE):
        preflight.check_servers(Path(pack_file), None, remedy)
    keys = read_keys(Path(os.environ.get(KEY_FILE_VARIABLE, "")))
    identity = Identity.with_auth_tag(keys, os.environ.get("BUZZ_AUTH_TAG"))
    preflight.check_relay(RelayAddress.parse(os.environ.get("BUZZ_RELAY_URL", "")), identity)
