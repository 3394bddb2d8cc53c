"""What the proxy tells the person, and the client, when it cannot pass a request on."""

from shadowsh.proxy.messages import Problem, Target, is_loopback
from shadowsh.proxy.rules import Rule
from shadowsh.text.quoting import printable

_LONGEST_SHOWN = 300
_WITHOUT_PROXY = "or give this client the real value with --env and --allow-host"


class RefusedError(Exception):
    """A request that the proxy answers itself."""

    def __init__(self, status: int, problem: Problem) -> None:
        super().__init__(problem.message)
        self.status, self.problem = status, problem


def _shown(text: object) -> str:
    whole = printable(str(text).encode(errors="replace"))
    return whole if len(whole) <= _LONGEST_SHOWN else f"{whole[:_LONGEST_SHOWN]}..."


def untrusted(host: str, *, is_certain: bool) -> Problem:
    did = "refused" if is_certain else "closed the connection when it saw"
    return Problem(
        "untrusted",
        f"a client of {host} {did} the credential proxy's certificate; "
        "it may pin certificates, or have its own list of authorities",
        f"have it trust the file that $SSL_CERT_FILE names in the jail, {_WITHOUT_PROXY}",
    )


def needs_http2(host: str) -> Problem:
    message = f"a client of {host} needs HTTP/2, and the credential proxy speaks only HTTP/1"
    return Problem("http2", message, f"have it use HTTP/1.1, {_WITHOUT_PROXY}")


def plain(host: str, variable: str) -> Problem:
    message = f"only the use of {variable}: the request was plain HTTP, so {host} got the stand-in"
    return Problem("plain", message, "use https://")


def bad_request(host: str, why: object) -> RefusedError:
    message = f"the credential proxy refused a request to {host}: {why}"
    return RefusedError(400, Problem("protocol", message, f"send plain HTTP/1.1, {_WITHOUT_PROXY}"))


def other_host(host: str, named: str) -> RefusedError:
    message = f"a request on a connection to {host} names another host: {_shown(named)}"
    return RefusedError(403, Problem("protocol", message, "connect to the host that it names"))


def bad_value(variables: str) -> RefusedError:
    message = f"the value of {variables} has a line break or a control character"
    return RefusedError(502, Problem("protocol", message, "give the credential a one-line value"))


def no_rule(variable: str, rule: Rule, *, is_clear: bool) -> RefusedError:
    message = f"no rule lets {variable} be used for {_shown(rule)}"
    if not is_clear:
        message += ", which a path needs if servers could read it in different ways"
    hint = f'add "{_shown(rule)}" to allow in [credentials.{variable}]'
    return RefusedError(403, Problem("refused", message, hint))


def only_reads(source: str, rule: Rule, target: Target) -> RefusedError:
    message = f"the token from {source} only reads packages, so it is not used for {_shown(rule)}"
    place = f"[{target.host}]" if ":" in target.host else target.host
    place += "" if target.port == 443 and not is_loopback(target.host) else f":{target.port}"
    hint = f"set a variable to the same token, and run with --credential VARIABLE@{place}"
    return RefusedError(403, Problem("refused", message, hint))


def overridden(variable: str, name: str) -> RefusedError:
    message = f"{variable} has rules, so it cannot be used with {_shown(name)}"
    return RefusedError(403, Problem("refused", message, "send the real method and path"))


def not_approved(variable: str, rule: Rule) -> RefusedError:
    message = f"the use of {variable} for {_shown(rule)} needs approval, and was not given it"
    hint = (
        f'approve it in shadow watch, or have "{_shown(rule)}" under allow and not under ask '
        f"in [credentials.{variable}]"
    )
    return RefusedError(403, Problem("refused", message, hint))


def unreachable(host: str, why: object) -> RefusedError:
    message = f"the credential proxy cannot reach {host}: {_shown(why)}"
    return RefusedError(502, Problem("upstream", message, "check that it works outside the jail"))


def unverified(host: str, why: str) -> RefusedError:
    message = f"the certificate of {host} cannot be verified, so nothing was sent: {_shown(why)}"
    hint = "if it has a private authority, name that in SSL_CERT_FILE outside the jail"
    return RefusedError(502, Problem("upstream", message, hint))


def bad_reply(host: str, why: object) -> RefusedError:
    message = f"the credential proxy cannot pass on a reply from {host}: {_shown(why)}"
    return RefusedError(502, Problem("upstream", message, f"try again, {_WITHOUT_PROXY}"))
