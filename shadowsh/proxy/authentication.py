"""Putting real values into a request's authentication headers, and nowhere else."""

import base64
import binascii
import re
from collections.abc import Sequence
from typing import NamedTuple

from shadowsh.proxy.messages import Credential
from shadowsh.proxy.scrub import as_bytes, fitted

# Whole names, since a host may store a header that only looks alike, as S3 does x-amz-meta-api-key.
HEADERS = frozenset(
    b"""
    authorization x-authorization api-key apikey api-token x-api-key x-apikey x-api-token
    x-auth-key x-auth-token x-access-token x-token x-goog-api-key ocp-apim-subscription-key
    private-token job-token deploy-token circle-token x-jfrog-art-api x-nuget-apikey x-vault-token
    x-consul-token x-nomad-token dd-api-key dd-application-key x-honeycomb-team fastly-key
    x-figma-token x-shopify-access-token x-postmark-server-token x-algolia-api-key x-rapidapi-key
    x-subscription-token xi-api-key x-portkey-api-key helicone-auth cf-aig-authorization
    cf-access-client-secret
    """.split()
)

_BASIC = re.compile(rb"(?i)(basic[ \t]+)([A-Za-z0-9+/]+)=*")
_CONTROL = re.compile(rb"[\x00-\x08\n-\x1f\x7f]")


class Substitution(NamedTuple):
    """A request's headers with the real values in them."""

    headers: list[tuple[bytes, bytes]]
    credentials: list[Credential]  # those whose stand-ins the request carried
    logins: dict[bytes, bytes]  # each Basic login that we made, and what replaces it in a reply

    @property
    def is_valid(self) -> bool:
        """Whether the values fit in headers, as one with a line break does not."""
        return not any(_CONTROL.search(value) for _, value in self.headers)


def _decoded(token: bytes) -> bytes:
    try:
        return base64.b64decode(token + b"==")
    except binascii.Error:
        return b""


def substitute(
    headers: list[tuple[bytes, bytes]], credentials: Sequence[Credential]
) -> Substitution:
    """Replace the stand-ins in the authentication headers."""
    by_stand_in = {as_bytes(each.stand_in): each for each in credentials if each.stand_in}
    result = Substitution([], [], {})
    if not by_stand_in:
        return result._replace(headers=headers)
    stand_ins = re.compile(b"|".join(map(re.escape, sorted(by_stand_in, key=len, reverse=True))))

    def real(found: re.Match[bytes]) -> bytes:
        if (credential := by_stand_in[found[0]]) not in result.credentials:
            result.credentials.append(credential)
        return as_bytes(credential.value)

    def disguised(found: re.Match[bytes]) -> bytes:
        return fitted(found[0], len(real(found)))

    for name, value in headers:
        if name.lower() in HEADERS:
            if stand_ins.search(value):
                value = stand_ins.sub(real, value)
            elif (basic := _BASIC.fullmatch(value)) and stand_ins.search(
                login := _decoded(basic[2])
            ):
                token = base64.b64encode(stand_ins.sub(real, login))
                echo = base64.b64encode(stand_ins.sub(disguised, login))
                result.logins[token.rstrip(b"=")] = echo.rstrip(b"=")
                value = basic[1] + token
        result.headers.append((name, value))
    return result
