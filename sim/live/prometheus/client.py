"""Makes requests to Prometheus' HTTP API, and keeps credentials out of every message."""

from __future__ import annotations

import base64
import re
import ssl
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path

import httpx
import msgspec

from sim.live.prometheus.checkpoint import Checkpoint
from sim.objects.errors import InputError
from sim.util.backoff import backoff
from sim.util.text import printable

_ATTEMPTS = 7
_LONGEST_PAUSE = 600
_STILL_CHANGING = 600  # Samples that are younger than this many seconds may yet arrive.
_TIMEOUT = httpx.Timeout(180, connect=10)
_BUSY = (429, 500, 502, 503)
_TOO_LARGE = re.compile(
    r"too many (samples|series|chunks)|exceed|limit|resolution|timed out|timeout", re.IGNORECASE
)
_HEADER_NAME, _HEADER_VALUE = re.compile(r"[\w-]+", re.ASCII), re.compile(r"[ -~]+")


class Series(msgspec.Struct, gc=False):
    """One series of an answer: a `value` at an instant, or `values` over time."""

    metric: dict[str, str]
    value: tuple[float, float] = (0, 0)
    values: list[tuple[float, float]] = []


class _Data(msgspec.Struct):
    result: list[Series] = []


class _Answer(msgspec.Struct, rename="camel"):
    status: str
    data: _Data | None = None
    error: str = ""
    warnings: list[str] | None = None
    is_partial: bool = False


# Values come as text, which only a lax decoder turns into numbers.
_decode = msgspec.json.Decoder(_Answer, strict=False).decode


class ServerError(InputError):
    """The server failed, although the request was good."""


class TooLargeError(ServerError):
    """The server refused a query for its size, or ran out of time."""


class _BusyError(ServerError):
    def __init__(self, text: str, retry_after: str = "") -> None:
        super().__init__(text)
        self.pause = min(int(retry_after), _LONGEST_PAUSE) if retry_after.isdecimal() else None


@dataclass(frozen=True, repr=False)
class Access:
    """What a server may ask of its clients."""

    token: str | None
    user: str | None
    password: str | None
    tenant: str | None
    headers: Mapping[str, str]
    ca_file: str | Path | None


class Client:
    """A connection to one server. Close it after use."""

    def __init__(self, url: str, access: Access, say: Callable[[str], None]) -> None:
        given = _parse_url(url)
        path = re.sub(r"(/api/v1(/query(_range)?)?|/graph|/query)?/*$", "", given.path)
        base = given.copy_with(userinfo=b"", query=None, fragment=None, path=path or "/")
        self.name = str(base).rstrip("/")
        headers = dict(access.headers)
        password = access.password or given.password
        if authorization := _authorization(access.token, access.user or given.username, password):
            headers["Authorization"] = authorization
        # A page's address, as copied from a browser, has the parameters of its graphs.
        params = {k: v for k, v in given.params.items() if not re.match(r"g\d+\.", k)}
        secrets = {password, *params.values(), *headers.values()}
        secrets |= {each.split()[-1] for each in headers.values() if each.strip()}
        self._secrets = sorted(filter(None, secrets), key=len, reverse=True)
        if access.tenant:
            headers["X-Scope-OrgID"] = headers["THANOS-TENANT"] = access.tenant
        self._scope = repr((self.name, access.tenant, params, sorted(access.headers.items())))
        self.checkpoint: Checkpoint | None = None  # Once this is set, answers are kept in it.
        self._say, self._has_answered = say, False
        self._http = httpx.Client(
            base_url=base,
            headers=_checked(headers),
            # Thanos reads this one, and the other servers pass it over.
            params={"partial_response": "false", **params},
            verify=_trust(access.ca_file),
            timeout=_TIMEOUT,
        )

    def close(self) -> None:
        self._http.close()

    def instant(self, query: str, at: int) -> list[Series]:
        return self._ask("query", {"query": query, "time": at}, at)

    def range(self, query: str, start: int, end: int, step: int) -> list[Series]:
        return self._ask(
            "query_range", {"query": query, "start": start, "end": end, "step": step}, end
        )

    def _ask(self, endpoint: str, params: dict[str, str | int], latest: int) -> list[Series]:
        request = repr((self._scope, endpoint, params))
        checkpoint = self.checkpoint if latest < time.time() - _STILL_CHANGING else None
        if checkpoint and (body := checkpoint.get(request)):
            answer = _decode(body)
        else:
            answer, body = self._with_retries(endpoint, params)
            self._has_answered = True
            if checkpoint:
                checkpoint.put(request, body)
        return answer.data.result if answer.data else []

    def _with_retries(self, endpoint: str, params: dict[str, str | int]) -> tuple[_Answer, bytes]:
        for failures in range(_ATTEMPTS - 1):
            try:
                return self._request(endpoint, params)
            except _BusyError as error:
                pause = backoff(1, failures, 30) if error.pause is None else error.pause
                self._say(f"{error}; trying again in {pause} s")
                time.sleep(pause)
        return self._request(endpoint, params)

    def _request(self, endpoint: str, params: dict[str, str | int]) -> tuple[_Answer, bytes]:
        try:
            response = self._http.get(f"api/v1/{endpoint}", params=params)
        except httpx.ReadTimeout:
            raise TooLargeError(self._message("the server took too long to answer")) from None
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            hint = "; give its CA with --ca-file" if "CERTIFICATE_VERIFY" in str(error) else ""
            kind = _BusyError if self._has_answered else InputError
            raise kind(self._message("cannot connect", str(error)) + hint) from None
        except httpx.HTTPError as error:
            raise _BusyError(self._message("the connection broke", str(error))) from None
        try:
            answer = _decode(response.content)
        except msgspec.DecodeError:
            answer = None
        if not (response.is_success and answer and answer.status == "success"):
            raise self._refusal(response, answer)
        # Prometheus' remarks on an expression say nothing of missing data.
        warnings = [each for each in answer.warnings or () if not each.startswith("PromQL ")]
        if warnings or answer.is_partial:
            text = self._message("the answer is partial", "; ".join(warnings))
            raise TooLargeError(text) if "truncated" in text else _BusyError(text)
        return answer, response.content

    def _refusal(self, response: httpx.Response, answer: _Answer | None) -> InputError:
        status = response.status_code
        is_plain = response.headers.get("Content-Type", "").startswith("text/plain")
        detail = answer.error if answer else response.text.strip() if is_plain else ""
        title = f"{status} {httpx.codes.get_reason_phrase(status)}"
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            return InputError(self._message(f"{title}; check the token, the user and the tenant"))
        text = self._message(title, detail)
        # A proxy's own words on limits and timeouts are not about the query.
        of_query = status != HTTPStatus.TOO_MANY_REQUESTS and (answer or status not in _BUSY)
        if status == HTTPStatus.GATEWAY_TIMEOUT or (of_query and _TOO_LARGE.search(detail)):
            return TooLargeError(text)
        if status in _BUSY:
            return _BusyError(text, response.headers.get("Retry-After", ""))
        if answer is None and status not in (400, 422):
            hint = "give the address under which /api/v1/query is served, with any path prefix"
            return InputError(self._message(f"{title}, and no answer of Prometheus' API; {hint}"))
        return InputError(text)

    def _message(self, text: str, from_server: str = "") -> str:
        """Word an error. What the server says may repeat the credentials that it was sent."""
        for secret in self._secrets:
            from_server = from_server.replace(secret, "***")
        return ": ".join(filter(None, (self.name, text, printable(from_server, 300))))


def _parse_url(url: str) -> httpx.URL:
    url = url.strip()
    try:
        parsed = httpx.URL(url if "://" in url else f"http://{url}")
    except httpx.InvalidURL:
        parsed = httpx.URL()
    # An `@` further on means that a password has a `/`, `?` or `#`, and was not read as one.
    misread = "@" in f"{parsed.raw_path.decode()}{parsed.fragment}"
    if parsed.scheme not in ("http", "https") or not parsed.host or misread:
        example = "such as http://localhost:9090, with any password percent-encoded"
        raise InputError(f"URL: expected the address of a Prometheus, {example}")
    return parsed


def _authorization(token: str | None, user: str, password: str) -> str:
    if token and (user or password):
        raise InputError("give a token, or a user and a password, and not both")
    if token:
        return f"Bearer {token.strip().removeprefix('Bearer ')}"
    if user or password:
        return f"Basic {base64.b64encode(f'{user}:{password}'.encode()).decode()}"
    return ""


def _checked(headers: dict[str, str]) -> dict[str, str]:
    """Refuse what no header can hold, since the library's own error would quote it."""
    for name, value in headers.items():
        if not _HEADER_NAME.fullmatch(name):
            raise InputError("header: expected a name and a value, as in `X-Team: platform`")
        if not _HEADER_VALUE.fullmatch(value.strip()):
            raise InputError(f"header {name}: its value must be one line of ASCII text")
    return {name: value.strip() for name, value in headers.items()}


def _trust(ca_file: str | Path | None) -> ssl.SSLContext | bool:
    if ca_file is None:
        return True
    try:
        return ssl.create_default_context(cafile=Path(ca_file).expanduser())
    except OSError:
        raise InputError(f"{ca_file}: expected a file with a CA's certificate, as PEM") from None
