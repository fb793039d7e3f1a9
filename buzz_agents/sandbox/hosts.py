"""Hosts and ports: how they are written, and which a sandbox reaches unasked."""

import ipaddress
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple, Self
from urllib.parse import urlsplit

_WEB_PORTS = {"https": 443, "http": 80}
_NAME = re.compile(r"(\*\.)?[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63}){0,20}|[0-9a-f:.]*:[0-9a-f:.]*")
_PROVIDERS = "ANTHROPIC|OPENAI|OPENROUTER|OLLAMA|DATABRICKS|LITELLM|GOOGLE|COPILOT"
_MODEL_ADDRESS = rf"(?:AZURE_)?(?:{_PROVIDERS})_(?:[A-Z]+_)?(?:BASE_URL|HOST|ENDPOINT)"
_ADDRESS_VARIABLE = re.compile(rf"{_MODEL_ADDRESS}|\w*(?i:index|index_url|registry|goproxy)")
_ADDRESS_SETTING = re.compile(
    rf"""\b(?:{_MODEL_ADDRESS}|(?:chatgpt_|openai_)?base_url|baseURL)"? *[:=] *["']?([^\s"',]+)"""
)
_PROVIDER_SETTING = re.compile(r"""(?i)provider"? *[:=] *["']?(ollama|lmstudio)\b""")
_COMMENT = re.compile(r"(?m)^[ \t]*(#|//).*")
_LOCAL_PORTS = {"ollama": 11434, "lmstudio": 1234}

# github.com is not among them, since it takes pushes.
PACKAGE_SOURCES = (
    *("pypi.org", "files.pythonhosted.org", "conda.anaconda.org", "repo.anaconda.com"),
    *("registry.npmjs.org", "registry.yarnpkg.com", "repo.yarnpkg.com", "jsr.io", "nodejs.org"),
    *("crates.io", "index.crates.io", "static.crates.io", "static.rust-lang.org"),
    *("proxy.golang.org", "sum.golang.org", "rubygems.org", "index.rubygems.org"),
    *("repo.maven.apache.org", "repo1.maven.org", "plugins.gradle.org", "services.gradle.org"),
    *("api.nuget.org", "repo.packagist.org", "repo.hex.pm", "pub.dev", "hackage.haskell.org"),
    *("deb.debian.org", "archive.ubuntu.com", "codeload.github.com"),
    *("raw.githubusercontent.com", "release-assets.githubusercontent.com"),
)


class Address(NamedTuple):
    host: str
    """In lower case. In a pattern it may start with `*.`."""
    port: int = 0
    """In a pattern, 0 stands for 443 and 80."""

    @classmethod
    def parse(cls, text: str) -> Self | None:
        """Read `HOST`, `HOST:PORT` or a URL."""
        with suppress(ValueError):
            parts = urlsplit(text.strip() if "://" in text else f"//{text.strip()}")
            host = (parts.hostname or "").removesuffix(".")
            if _NAME.fullmatch(host) and parts.port != 0:
                return cls(host, parts.port or _WEB_PORTS.get(parts.scheme, 0))
        return None

    @property
    def is_local(self) -> bool:
        with suppress(ValueError):
            address = ipaddress.ip_address(self.host)
            return address.is_loopback or address.is_unspecified
        return self.host == "localhost"

    @property
    def on_loopback(self) -> tuple[str, int]:
        """Where a program inside connects for it, if it `is_local`."""
        return "127.0.0.1" if self.host in ("localhost", "0.0.0.0") else self.host, self.port

    def covers(self, other: "Address") -> bool:
        is_wild = self.host.startswith("*.") and other.host.endswith(self.host[1:])
        is_host = self.host == other.host or is_wild or (self.is_local and other.is_local)
        return is_host and other.port in ([self.port] if self.port else _WEB_PORTS.values())

    @property
    def authority(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def __str__(self) -> str:
        is_usual = not self.port or (self.port in _WEB_PORTS.values() and not self.is_local)
        return self.authority.rpartition(":")[0] if is_usual else self.authority


def patterns(texts: Iterable[str]) -> list[Address]:
    return [address for text in texts if (address := Address.parse(text))]


def named_in(variables: Mapping[str, str], settings: Iterable[str]) -> list[Address]:
    """Return the models' and mirrors' addresses in the owner's variables and settings files."""
    text = _COMMENT.sub("", "\n".join([*settings, f"provider={variables.get('GOOSE_PROVIDER')}"]))
    values = [value for name, value in variables.items() if _ADDRESS_VARIABLE.fullmatch(name)]
    values += _ADDRESS_SETTING.findall(text)
    values += (f"localhost:{_LOCAL_PORTS[x.lower()]}" for x in _PROVIDER_SETTING.findall(text))
    found = patterns(part for value in values for part in value.split(","))
    # OLLAMA_HOST is often given with no port.
    found = [x._replace(port=x.port or _LOCAL_PORTS["ollama"]) if x.is_local else x for x in found]
    return [x for x in found if x.port or "." in x.host]
