"""An agent's Pod and Secret, with the names and labels that Buzz's own provider uses."""

import base64
import hmac
import secrets
from typing import Any

import msgspec

from buzz_agents.backends.kubernetes.config import PodConfig
from buzz_agents.backends.kubernetes.pods import Pod
from buzz_agents.backends.launch import KEY_FILE_VARIABLE, PACK_FILE, PACK_VARIABLE, Launch
from buzz_core.errors import InvalidInput

Manifest = dict[str, Any]

CHECK, IS_READY = "--check", "--is-ready"
MAX_PACK_BYTES = 1_000_000

_MAX_SECRET_BYTES = 2**20
_PROVIDER = "buzz-backend-kubernetes"
_MANAGER = "app.kubernetes.io/managed-by"
_AGENT = "buzz.block.xyz/agent-pubkey-full"
_INTENT = "buzz.block.xyz/create-intent"
_USER = 10001  # As in the Containerfile.
_HOME, _KEY_FOLDER = "/home/agent", "/run/buzz"
_KEY = "agent.key"  # No variable has a dot in its name.


def belongs_to_agent(found: Pod, key: str) -> bool:
    marks = (found.metadata.labels.get(_MANAGER), found.metadata.annotations.get(_AGENT))
    return marks == (_PROVIDER, key)


def is_up_to_date(found: Pod, launch: Launch, config: PodConfig) -> bool:
    return found.metadata.annotations.get(_INTENT) == _intent(launch, config)


def pod(launch: Launch, config: PodConfig) -> Manifest:
    metadata = _metadata(launch, launch.name)
    metadata["annotations"][_INTENT] = _intent(launch, config)
    spec = _spec(launch, config, f"{launch.name}-{secrets.token_hex(4)}")
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def secret(launch: Launch, config: PodConfig, owner: Pod) -> Manifest:
    reference = {"apiVersion": "v1", "kind": "Pod", "name": launch.name, "uid": owner.metadata.uid}
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": _metadata(launch, owner.secret) | {"ownerReferences": [reference]},
        "immutable": True,
        "data": {x: base64.b64encode(data).decode() for x, data in _data(launch, config).items()},
    }


def check_size(launch: Launch, config: PodConfig) -> None:
    """Before a Pod is made or replaced, since the cluster would refuse only its Secret."""
    if (size := sum(map(len, _data(launch, config).values()))) > _MAX_SECRET_BYTES:
        raise InvalidInput(
            f"Its persona, job and variables come to {size:,} bytes, and a Secret holds "
            f"{_MAX_SECRET_BYTES:,}. Take files out of its skills or hooks, or shorten its job."
        )


def _data(launch: Launch, config: PodConfig) -> dict[str, bytes]:
    return {x: text.encode() for x, text in _variables(launch, config).items()} | _files(launch)


def _files(launch: Launch) -> dict[str, bytes]:
    pack = {PACK_FILE: launch.persona.pack} if launch.persona else {}
    return {_KEY: launch.key_file_text.encode()} | pack


def _variables(launch: Launch, config: PodConfig) -> dict[str, str]:
    return launch.variables(config.inactivity_seconds, is_contained=True)


def _metadata(launch: Launch, name: str) -> Manifest:
    labels = {
        _MANAGER: _PROVIDER,
        "buzz.block.xyz/agent-pubkey": launch.identity.key[:32],
        "buzz.block.xyz/binding-version": "1",
    }
    return {"name": name, "labels": labels, "annotations": {_AGENT: launch.identity.key}}


def _intent(launch: Launch, config: PodConfig) -> str:
    """Hash the Pod's settings. It is an HMAC, so that a reader cannot test guesses at a secret."""
    wanted = [_spec(launch, config, ""), _data(launch, config)]
    data = msgspec.json.encode(wanted, order="sorted")
    return hmac.digest(launch.key_file_text.encode(), data, "sha256").hex()


def _spec(launch: Launch, config: PodConfig, secret_name: str) -> Manifest:
    common = _container(launch, config, secret_name)
    check = {"name": "check", "command": _literal(_PROVIDER, CHECK, launch.runtime)}
    harness = {
        "name": "agent",
        "command": _literal("buzz-acp", *launch.arguments),
        "startupProbe": {
            "exec": {"command": [_PROVIDER, IS_READY, launch.identity.key]},
            "periodSeconds": 2,
            "timeoutSeconds": 20,
            "failureThreshold": 60,
        },
    }
    items = [{"key": name, "path": name} for name in _files(launch)]
    # The files belong to root; fsGroup and this mode let the agent read them.
    key = {"secretName": secret_name, "defaultMode": 0o440, "items": items}
    return {
        "initContainers": [common | check],
        "containers": [common | harness],
        "volumes": [{"name": "home", "emptyDir": {}}, {"name": "key", "secret": key}],
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 60,
        "serviceAccountName": config.service_account,
        "automountServiceAccountToken": config.api_access,
        "enableServiceLinks": False,  # A Service named buzz-acp would set BUZZ_ACP_ variables.
        "shareProcessNamespace": True,  # Then the pause process reaps what tools leave behind.
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": _USER,
            "runAsGroup": _USER,
            "fsGroup": _USER,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    }


def _container(launch: Launch, config: PodConfig, secret_name: str) -> Manifest:
    plain = {"HOME": _HOME, KEY_FILE_VARIABLE: f"{_KEY_FOLDER}/{_KEY}"}
    if launch.persona:
        plain[PACK_VARIABLE] = f"{_KEY_FOLDER}/{PACK_FILE}"
    # Any of these may be secret; and in a value from a Secret, $(NAME) is not expanded.
    given = [
        {"name": name, "valueFrom": {"secretKeyRef": {"name": secret_name, "key": name}}}
        for name in sorted(_variables(launch, config))
    ]
    return {
        "image": config.image,
        "workingDir": _HOME,
        "env": [*({"name": name, "value": value} for name, value in plain.items()), *given],
        "volumeMounts": [
            {"name": "home", "mountPath": _HOME},
            {"name": "key", "mountPath": _KEY_FOLDER, "readOnly": True},
        ],
        "resources": {
            "requests": {"cpu": config.cpu_request, "memory": config.memory_request},
            "limits": {"cpu": config.cpu_limit, "memory": config.memory_limit},
        },
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }


def _literal(*command: str) -> list[str]:
    """Kubernetes expands $(NAME) in a command, and reads $$ as $."""
    return [word.replace("$", "$$") for word in command]
