"""An outgoing request. A template's values stay data in its URL, headers and body."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from urllib.parse import quote

from buzz_core.errors import InvalidInput
from buzz_core.protocol.workflows import Value
from buzz_core.workflows import templates
from buzz_core.workflows.fields import Fields

_METHODS = ("POST", "GET", "PUT", "PATCH", "DELETE", "HEAD")
_URL = re.compile(r"https?://[\w.:\[\]-]+(?:[/?].*)?")
_HEADER = re.compile(r"(?!(?:host|content-length|transfer-encoding)\Z)[a-z0-9_-]+")
_CONTROLS = re.compile(r"[\x00-\x1f\x7f]")
_TYPE = "content-type"


@dataclass(frozen=True)
class Call:
    method: str
    url: str
    headers: dict[str, str]
    body: str

    @classmethod
    def read(cls, step: Fields) -> "Call":
        url, headers = step.value("url", templates.checked), {}
        if not _URL.fullmatch(url):
            raise step.fault("url", "A URL is http(s)://host/…, with no template in its host.")
        if "headers" in step.names:
            given = step.part("headers")
            for name in given.names:
                if not _HEADER.fullmatch(name.lower()):
                    raise given.fault(name, f"A workflow cannot set “{name}”. Take it out.")
                headers[name.lower()] = given.value(name, templates.checked, "")
        if body := step.value("body", templates.checked, ""):
            is_json = templates.literal_part(body).lstrip().startswith(("{", "["))
            headers.setdefault(_TYPE, "application/json" if is_json else "text/plain")
        method = step.value("method", str.upper, "POST")
        if method not in _METHODS:
            raise step.fault("method", f"“method” is one of {', '.join(_METHODS)}.")
        call = cls(method, url, headers, body)
        step.value("body", lambda _: call.filled({}), "")
        return call

    def filled(self, values: Mapping[str, Value]) -> "Call":
        headers = {
            name: _CONTROLS.sub(" ", templates.render(value, values)).strip()
            for name, value in self.headers.items()
        }
        url = templates.render(self.url, values, _in_url)
        if {".", ".."} & {*url.partition("?")[0].split("/")}:
            raise InvalidInput("The URL's path has a . or .. in it, so it is not called.")
        return replace(self, url=url, headers=headers, body=self._body(values))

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
