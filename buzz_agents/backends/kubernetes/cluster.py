"""The few calls that we make to one namespace, with their failures explained."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec
from kubernetes import client, config
from kubernetes.config import kube_config
from urllib3.exceptions import HTTPError

from buzz_agents.backends.kubernetes.manifests import Manifest
from buzz_agents.backends.kubernetes.pods import Pod
from buzz_core.errors import BuzzError, InvalidInput, Unreachable

_SECONDS = 15
_MISSING, _CONFLICT = 404, 409
_NAMESPACE = re.compile(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?")
_REMEDIES = {
    400: "Correct the provider's settings.",
    401: "Log in to the cluster again.",
    403: "Ask for the right to get, create and delete Pods and to create and delete Secrets, or "
    "meet the policy that it names.",
    404: "Create the namespace, or name another.",
    422: "Correct the provider's settings.",
}


class Cluster:
    def __init__(self, context: str, namespace: str) -> None:
        """Only a kubeconfig is used, never the credentials of a Pod that we may be in."""
        settings = client.Configuration()
        settings.retries = 1
        try:
            self._client = config.new_client_from_config(None, context or None, False, settings)
            self.namespace = namespace or _namespace_of(context)
        except Exception as error:  # A broken file raises anything; its text may hold a token.
            why = f": {error}" if isinstance(error, config.ConfigException) else "."
            raise InvalidInput(
                f"Your kubeconfig is not usable{why} Check KUBECONFIG and the setting context."
            ) from None
        if not _NAMESPACE.fullmatch(self.namespace):
            raise InvalidInput("A namespace is lower-case letters, digits and dashes. Correct it.")
        self._api = client.CoreV1Api(self._client)

    def pod(self, name: str) -> Pod | None:
        return self._as_pod(self._call(self._api.read_namespaced_pod, _MISSING, name=name))

    def create_pod(self, body: Manifest) -> Pod | None:
        """Return `None` if its name is taken."""
        return self._as_pod(self._call(self._api.create_namespaced_pod, _CONFLICT, body=body))

    def create_secret(self, body: Manifest) -> None:
        self._call(self._api.create_namespaced_secret, _CONFLICT, body=body)

    def remove(self, pod: Pod) -> None:
        """Delete a Pod and its Secret. The uid protects a later Pod of the same name."""
        name, options = pod.metadata.name, {"preconditions": {"uid": pod.metadata.uid}}
        self._call(self._api.delete_namespaced_pod, _MISSING, _CONFLICT, name=name, body=options)
        if pod.secret:
            self._call(self._api.delete_namespaced_secret, _MISSING, name=pod.secret)

    def _as_pod(self, model: object) -> Pod | None:
        return msgspec.convert(self._client.sanitize_for_serialization(model), Pod | None)

    def _call(
        self, method: Callable[..., object], *ignored_statuses: int, **arguments: Any
    ) -> object:
        try:
            return method(namespace=self.namespace, _request_timeout=_SECONDS, **arguments)
        except client.ApiException as error:
            if error.status in ignored_statuses:
                return None
            reason = error.reason
            with suppress(ValueError, TypeError, KeyError):
                reason = json.loads(error.body or "")["message"]
            remedy = _REMEDIES.get(error.status, "Check the cluster, and try again.")
            raise BuzzError(f"The cluster refused: {reason}. {remedy}") from None
        except HTTPError as error:
            raise Unreachable(
                f"Cannot reach the cluster at {self._client.configuration.host}. Check the "
                f"context and your network.\n{getattr(error, 'reason', error)}"
            ) from None


def _namespace_of(context: str) -> str:
    merged = kube_config.KubeConfigMerger(config.KUBE_CONFIG_DEFAULT_LOCATION).config
    chosen = kube_config.KubeConfigLoader(merged, context or None).current_context
    return str(chosen["context"].get("namespace") or "default")
