"""Where requests go: regions, the base URL, and the proxy in between."""

import ipaddress
import os
from typing import Literal
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from .._errors import ConfigurationError

Region = Literal["global", "cn"]

BASE_PATH = "/api/v1/forward"
API_HOSTS: dict[Region, str] = {"global": "api.qoder.com", "cn": "api.qoder.com.cn"}
EXCHANGE_HOSTS: dict[Region, str] = {"global": "openapi.qoder.sh", "cn": "openapi.qoder.com.cn"}


def base_url_for(base_url: str | None, region: Region | None, *, allow_http: bool) -> str:
    """Choose the base URL: the argument, the region's, the environment's, or the global one."""
    if base_url is None and region is None:
        base_url = os.environ.get("QODER_FORWARD_BASE_URL")
        if base_url == "":
            raise ConfigurationError("QODER_FORWARD_BASE_URL is empty. Set it, or unset it.")
    host = API_HOSTS["global" if region is None else checked_region(region)]
    url = f"https://{host}{BASE_PATH}" if base_url is None else base_url
    url = checked_url(url, allow_http=allow_http)
    if region and region_of(url) not in (region, None):
        raise ConfigurationError(f"The base URL {url} is not in the region {region!r}.")
    return url


def checked_region(region: Region) -> Region:
    if region not in API_HOSTS:
        raise ConfigurationError(f"The region must be 'global' or 'cn', not {region!r}.")
    return region


def checked_url(url: str, *, allow_http: bool) -> str:
    """Return a URL that a token may be sent to, without its trailing slash."""
    url = str(url).strip().rstrip("/")  # It may be the URL object of an HTTP library.
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or any(mark in url for mark in "@?# "):
        # The URL is not repeated, as it may hold a password.
        raise ConfigurationError(
            f"The URL must look like https://host{BASE_PATH}, with no login, query or fragment."
        )
    if parts.scheme == "http" and not (allow_http or is_loopback(url)):
        raise ConfigurationError(
            f"{url} would carry the token unencrypted. Use https, "
            "or opt in with allow_http=True (--allow-http)."
        )
    return url


def region_of(url: str) -> Region | None:
    host = urlsplit(url).hostname
    return next((region for region, known in API_HOSTS.items() if known == host), None)


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def proxy_for(url: str) -> tuple[str, str | None]:
    """Find the environment's proxy for a URL, honouring NO_PROXY. Its variable comes first."""
    parts, proxies = urlsplit(url), getproxies()
    scheme = parts.scheme if parts.scheme in proxies else "all"
    variable, proxy = f"{scheme.upper()}_PROXY", proxies.get(scheme)
    if not proxy or proxy_bypass(parts.netloc):
        return variable, None
    if "://" not in proxy:
        proxy = f"http://{proxy}"
    # Another machine cannot reach our loopback, and would see the token in clear.
    if is_loopback(url) and not is_loopback(proxy):
        return variable, None
    return variable, proxy
