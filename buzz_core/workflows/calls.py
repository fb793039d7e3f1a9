"""The request of a `call_webhook` step. Values are escaped for its URL, headers and body."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from urllib.parse import quote

from buzz_core.errors import InvalidInput
from buzz_core.protocol.workflows import Value
from buzz_core.workflows import templates
from buzz_core.workflows.fields import DefinitionFields

_METHODS = ("POST", "GET", "PUT", "PATCH", "DELETE", "HEAD")
_URL = re.compile(r"https?://[\w.:\[\]-]+(?:[/?].*)?")
_HEADER = re.compile(r"(?!(?:host|content-length|transfer-encoding)\Z)[a-z0-9_-]+")
_CONTROLS = re.compile(r"[\x00-\x1f\x7f]")
_TYPE = "content-type"


@dataclass(frozen=True)
class WebhookCall:
    method: str
    url: str = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    body: str = field(repr=False)
    secrets: tuple[str, ...] = field(default=(), repr=False)
    """Once it is filled, the secret values in it."""

    @classmethod
    def read(cls, step: DefinitionFields) -> "WebhookCall":
        url, headers = step.value("url", templates.checked_in_call), {}
        if not (_URL.fullmatch(url) or templates.is_one_secret(url)):
            reason = "A URL is http(s)://host/…, with no template in its host, or one whole secret."
            raise step.error_at("url", reason)
        if "headers" in step.names:
            given = step.part("headers")
            for name in given.names:
                if not _HEADER.fullmatch(name.lower()):
                    raise given.error_at(name, f"A workflow cannot set “{name}”. Take it out.")
                headers[name.lower()] = given.value(name, templates.checked_in_call, "")
        if body := step.value("body", templates.checked_in_call, ""):
            is_json = templates.literal_part(body).lstrip().startswith(("{", "["))
            headers.setdefault(_TYPE, "application/json" if is_json else "text/plain")
        method = step.value("method", str.upper, "POST")
        if method not in _METHODS:
            raise step.error_at("method", f"“method” is one of {', '.join(_METHODS)}.")
        call = cls(method, url, headers, body)
        step.value("body", lambda _: call.filled({}, {}), "")
        return call

    @property
    def secret_names(self) -> list[str]:
        texts = [self.url, *self.headers.values(), self.body]
        return sorted({name for text in texts for name in templates.secrets_in(text)})

    def filled(self, values: Mapping[str, Value], secrets: Mapping[str, str]) -> "WebhookCall":
        values = {**values, **{templates.SECRETS + name: x for name, x in secrets.items()}}
        headers = {
            name: _CONTROLS.sub(" ", templates.render(value, values)).strip()
            for name, value in self.headers.items()
        }
        is_whole = templates.is_one_secret(self.url)
        url = templates.render(self.url, values, str if is_whole else _in_url)
        if is_whole and secrets and not _URL.fullmatch(url):
            (name,) = templates.secrets_in(self.url)
            raise InvalidInput(f"The secret {name} is not a URL. Set it to http(s)://host/….")
        if {".", ".."} & {*url.partition("?")[0].split("/")}:
            raise InvalidInput("The URL's path has a . or .. in it, so it is not called.")
        body = self._body(values)
        return replace(self, url=url, headers=headers, body=body, secrets=(*secrets.values(),))

    def _body(self, values: Mapping[str, Value]) -> str:
        media_type = self.headers.get(_TYPE, "").lower()
        if "json" not in media_type or not self.body:
            return templates.render(self.body, values, _in_url if "form" in media_type else str)
        try:
            data = _each_string(json.loads(self.body), partial(templates.render, values=values))
        except (ValueError, RecursionError):
            raise InvalidInput("The body is not JSON. Put each template inside quotes.") from None
        return json.dumps(data)


def _in_url(value: str) -> str:
    return quote(value, safe="")


def _each_string(data: object, fill: Callable[[str], str]) -> object:
    if isinstance(data, dict):
        return {key: _each_string(value, fill) for key, value in data.items()}
    if isinstance(data, list):
        return [_each_string(each, fill) for each in data]
    return fill(data) if isinstance(data, str) else data
