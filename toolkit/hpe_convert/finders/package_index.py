"""One wheel from the user's package index, through the simple repository API (PEP 503). No installer is needed."""

import hashlib
import os
from html.parser import HTMLParser
from http.client import HTTPException
from urllib import request
from urllib.error import HTTPError
from urllib.parse import unquote, urldefrag, urljoin, urlsplit

from hpe_datasets.errors import InputError

DEFAULT_INDEX = "https://pypi.org/simple"
INDEX_VARIABLES = ("PIP_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX_URL")
MAX_DOWNLOAD_BYTES = 200 << 20
_TIMEOUT_S = 120


class _Links(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.targets: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "a" and (target := dict(attrs).get("href")):
            self.targets.append(target)


def download_wheel(project: str, version: str, preferred_tags: str) -> bytes:
    """A release's wheel: that with the preferred tags if the index has it, or else another."""
    opener, index = _connect()
    listing, page = _get(opener, f"{index}/{project}/")
    links = _Links()
    links.feed(listing.decode("latin-1"))  # Addresses are ASCII, and the text around them is not read.
    wheels = []
    for target in links.targets:
        url, fragment = urldefrag(urljoin(page, target))
        name = unquote(urlsplit(url).path).rpartition("/")[2]
        if name.startswith(f"{project}-{version}-") and name.endswith(".whl"):
            wheels.append((preferred_tags not in name, name, url, fragment))
    if not wheels:
        raise InputError(f"{page} lists no wheel of {project} {version}")
    _, name, url, fragment = min(wheels)
    wheel, _ = _get(opener, url)
    algorithm, _, digest = fragment.partition("=")
    if algorithm == "sha256" and hashlib.sha256(wheel).hexdigest() != digest:
        raise InputError(f"{name} arrived damaged: its SHA-256 is not the one that {page} lists")
    return wheel


def _connect() -> tuple[request.OpenerDirector, str]:
    """The index's address without its login, and an opener that gives the login to that host alone."""
    address = next(filter(None, map(os.environ.get, INDEX_VARIABLES)), DEFAULT_INDEX)
    try:
        index = urlsplit(address)
    except ValueError as error:
        raise InputError("the package index's address is malformed") from error
    host = index.netloc.rpartition("@")[2]
    logins = request.HTTPPasswordMgrWithPriorAuth()
    if index.username:
        login = unquote(index.username), unquote(index.password or "")
        logins.add_password(None, f"{index.scheme}://{host}/", *login, is_authenticated=True)
    opener = request.build_opener(request.HTTPBasicAuthHandler(logins))
    return opener, index._replace(netloc=host).geturl().rstrip("/")


def _get(opener: request.OpenerDirector, url: str) -> tuple[bytes, str]:
    """The content at an address, and the address after any redirects."""
    if not url.startswith(("https://", "http://")):
        raise InputError(f"{url} is not an HTTP address")
    try:
        with opener.open(
            request.Request(url, headers={"Accept": "text/html, */*;q=0.1"}), None, _TIMEOUT_S
        ) as reply:
            content = reply.read(MAX_DOWNLOAD_BYTES + 1)
            if len(content) > MAX_DOWNLOAD_BYTES:
                raise InputError(f"{url} is over the limit of {MAX_DOWNLOAD_BYTES >> 20} MiB")
            if reply.length:
                raise InputError(f"{url}: the download stopped {reply.length:,} bytes early")
            return content, reply.url
    except HTTPError as error:
        error.close()
        raise InputError(f"{url}: {error}") from error
    except (OSError, HTTPException) as error:
        raise InputError(f"{url}: {getattr(error, 'reason', error)}") from error
