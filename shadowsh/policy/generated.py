"""Files that are made for the jail: stand-ins in /etc, and the start of its home."""

import glob
import os
import re
from collections.abc import Mapping

from shadowsh import places
from shadowsh.places import SHELLRC
from shadowsh.policy.addresses import RESOLVER
from shadowsh.policy.hostpaths import is_private, read_small

CERTIFICATE_VARIABLES = (
    "SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT",
    "GIT_SSL_CAINFO", "CARGO_HTTP_CAINFO", "npm_config_cafile", "NPM_CONFIG_CAFILE",
)  # fmt: skip

_HOST_PROFILE = "/run/shadowsh/profile"
_PROFILE = f"""\
# The host's profile may reset PATH. Keep the caller's, which holds the toolchains.
_caller_path=$PATH
. {_HOST_PROFILE}
case ":$PATH:" in *":$_caller_path:"*) ;; *) PATH=$_caller_path:$PATH ;; esac
unset _caller_path
"""


def system_files() -> dict[str, bytes]:
    """The content of each file that is generated for the jail outside its home, by path."""
    # Every other name must come to our resolver, so that a connection can be told by its name.
    hosts = re.findall(rb"(?m)^[ \t]*(?:127\.|::1\s).*", read_small("/etc/hosts") or b"")
    files = {
        "/etc/resolv.conf": f"nameserver {RESOLVER}\nsearch .\n".encode(),
        "/etc/hosts": b"\n".join(hosts or [b"127.0.0.1 localhost"]) + b"\n",
    }
    if (profile := read_small("/etc/profile")) is not None:
        files |= {_HOST_PROFILE: profile, "/etc/profile": _PROFILE.encode()}
    # ssh refuses these unless root or the user owns them, and root has no name in the jail.
    for path in glob.glob("/etc/ssh/ssh_config.d/*"):
        if (settings := read_small(path)) is not None and not is_private(os.stat(path)):
            files[path] = settings
    shellrc = places.shellrc_directory()
    for name in glob.glob("**", root_dir=shellrc, recursive=True, include_hidden=True):
        if (script := read_small(f"{shellrc}/{name}")) is not None:
            files[f"{SHELLRC}/{name}"] = script
    return files


def home_files(home: str, registry_files: Mapping[str, bytes]) -> dict[str, bytes]:
    """The settings of our own that the jail's home starts with, by path."""
    if not os.path.isdir(places.xdg_directory("XDG_CACHE_HOME", ".cache") + "/uv"):
        return {}
    # Its cache and the project are different mounts here, of which uv would warn each time.
    path = os.path.join(home, ".config/uv/uv.toml")
    return {path: b'link-mode = "copy"\n' + registry_files.get(path, b"")}


def certificates_in(path: str) -> bytes:
    """The PEM certificates in a file. Nothing else of it, since the caller can name any file."""
    pattern = rb"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----"
    return b"".join(each + b"\n" for each in re.findall(pattern, read_small(path) or b""))
