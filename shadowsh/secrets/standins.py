"""The text that the jail holds in the place of a credential.

A stand-in depends only on the credential's name and on a random seed in the state directory. So
it is the same after a restart and in a fork, and it tells nothing of the real value.
"""

import hmac
import os
from contextlib import suppress
from functools import cache

import msgspec

from shadowsh import places
from shadowsh.errors import ShadowError, explain
from shadowsh.secrets.redaction import MARK
from shadowsh.text.quoting import quote

VERSION = 1

_DIGITS = 32


class _Seed(msgspec.Struct):
    version: int
    seed: bytes = b""  # a later version may lack it, and must still be told from a damaged file


def _make_seed(path: str) -> None:
    import tempfile

    os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=os.path.dirname(path)) as file:
        file.write(msgspec.json.encode(_Seed(VERSION, os.urandom(32))))
        file.flush()
        os.fdatasync(file.fileno())
        with suppress(FileExistsError):  # another session has just made one
            os.link(file.name, path)


@cache
def _seed_in(path: str) -> bytes:
    try:
        if not os.path.exists(path):
            _make_seed(path)
        with open(path, "rb") as file:
            stored = msgspec.json.decode(file.read(1 << 12), type=_Seed)
    except OSError as error:
        raise explain("make a stand-in for a credential", error) from None
    except msgspec.DecodeError:
        stored = _Seed(VERSION)
    if stored.version != VERSION:
        why = f"has version {stored.version}, and this shadowsh reads version {VERSION}"
        raise ShadowError(f"{quote(path)} {why}", "upgrade shadowsh")
    if not stored.seed:
        raise ShadowError(f"{quote(path)} is damaged", "delete it")
    return stored.seed


def stand_in_for(name: str) -> str:
    """The stand-in for a variable, or for a credential that has another kind of name.

    It starts as a redacted value does, so an apply never writes it over a real one.
    """
    seed = _seed_in(f"{places.state_directory()}/stand-in-seed.json")
    return f"{MARK.decode()}-{hmac.digest(seed, os.fsencode(name), 'sha256').hex()[:_DIGITS]}"
