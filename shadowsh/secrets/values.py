"""Finding the secrets that a text spells out: tokens, keys, and passwords in URLs and options."""

import re
from collections.abc import Callable, Iterable, Iterator

from shadowsh.secrets.names import is_surely_secret, looks_secret
from shadowsh.secrets.records import named_values
from shadowsh.secrets.redaction import Span
from shadowsh.secrets.registryurls import registry_tokens

# Each pattern starts with fixed text, which makes the search for it quick.
_TOKENS = [
    re.compile(pattern)
    for pattern in (
        rb"gh[oprsu]_[A-Za-z0-9]{20,}",
        rb"github_pat_[A-Za-z0-9]{16}\w*",
        rb"gl(?:pat|dt|rt|ptt|cbt)-(?=[\w-]*[A-Z])[\w.-]{20,}",
        rb"sk-(?=(?:ant|proj|svcacct|admin|or)-|[\w-]{0,24}[A-Za-z0-9]{20})[\w-]{20,}",
        rb"sk_(?:live|test)_[A-Za-z0-9]{16,}",
        rb"rk_(?:live|test)_[A-Za-z0-9]{16,}",
        rb"whsec_[A-Za-z0-9+/]{20,}",
        rb"xox[abeprs]-[0-9][\w-]{16,}",
        rb"xapp-[0-9][\w-]{16,}",
        rb"xai-[A-Za-z0-9]{40,}",
        rb"pypi-Ag[\w-]{20,}",
        rb"npm_[A-Za-z0-9]{30,}",
        rb"hf_[A-Za-z0-9]{30,}",
        rb"hv[sb]\.[\w-]{24,}",
        rb"gsk_[A-Za-z0-9]{40,}",
        rb"do[opr]_v1_[0-9a-f]{40,}",
        rb"dckr_pat_[\w-]{20,}",
        rb"shp(?:at|ss|ca)_[0-9a-f]{32}",
        rb"SG\.[\w-]{20,}\.[\w-]{20,}",
        rb"A(?:[KS]IA[A-Z0-9]{16}\b|Iza[\w-]{35}|GE-SECRET-KEY-1[A-Z0-9]{20,})",
        rb"GOCSPX-[\w-]{20,}",
        rb"ya29\.[\w-]{20,}",
        rb"eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,}",
    )
]
_LONG_WORD = re.compile(rb"(?<![\w./+-])[\w./+-]{20}")  # every token above holds one
_WEBHOOK = re.compile(
    rb"https://(?:hooks\.slack\.com/\w+|discord(?:app)?\.com/api/webhooks)/(?P<secret>[\w/-]{16,})"
)
# Source code may hold a key as a string for each line, so quotes can stand between its parts.
_KEY_START = re.compile(
    rb"""(?x) -----BEGIN\ [A-Z0-9\ ]{0,20}PRIVATE\ KEY(?:\ BLOCK)?-----
    (?= (?:\s|\\[nr])+ [\w+/]{4} | (?:[\s"'+,]|\\[nr]){1,80} [\w+/]{40} )"""
)
_KEY_LINE = re.compile(rb"(?<!\\)(?:\\[nr])*((?:[\w+/=]|\\/){4,}|[\w+/]+=+)")
_WORD_CHARACTER = re.compile(rb"[A-Za-z0-9]")

# People leave @, / and # unescaped in a password, and an e-mail address in the user's place.
_LOGIN = re.compile(
    rb"""(?x) :// (?P<user> [^\s/:'"\[?\#]{0,256} )
    (?: : (?P<password> (?:(?!://)[^\s'"@]){0,512} (?:@[^\s'"@/,;]*)* ) )? @ (?!sha256:)"""
)
_PORT_AND_PATH = re.compile(rb"\d{1,5}[/?#]")
_HAS_PATHS = re.compile(rb"(?i)(https?|wss?|ssh|git|s?ftp|docker)\Z")
_TOKEN_AS_USER = re.compile(rb"[\w=-]{20,}|(?=.*\d)\w{16,}")
_BARE_LOGINS = [
    re.compile(rb"""(?<![^\s'"=])[\w.-]+:(?P<secret>[^\s'"]{1,256})@(?:tcp|unix)\("""),
    re.compile(rb"""(?<=jdbc:oracle:)\w+:[\w.-]+/(?P<secret>[^\s'"]{1,256})@"""),
]
# A proxy may be written without a scheme. Then its setting gives it away, or else its port.
_PROXY_LOGIN = re.compile(
    rb"""(?x) (?: (?i:proxy) [\w.-]{0,40}+ ["']? (?: [ \t]*[:=>][ \t]* | [ \t]+ ) | [ ]-x[ ]* )
    ["']? [^\s/:'"=]{1,256}+ : (?!//) (?P<secret> (?:(?!://)[^\s'"]){1,512} )
    @ (?!sha\d+:) [\w\[$]"""
)
_LOGIN_AND_PORT = re.compile(
    rb"""(?x) (?<![^\s'"=>,(\[]) (?!sips?:|mailto:) [\w.@%\\$-]{1,256}+
    : (?P<secret> [^\s'":/]{1,512} )
    @ (?!sha\d+:) (?:[\w.-]+|\[[\da-fA-F:]+\]) :\d{2,5} (?![\w.])"""
)
_HOST_AND_PORT = re.compile(rb"@[\w.\[][\w.:\]-]{0,255}:\d")
_PROXY_USER = re.compile(
    rb"""(?x) (?: proxy-user [ \t]*[ =:][ \t]* | curl[ ] (?:[^\n;|&]{0,200}?[ ])? -U[ ]* ) ["']?
    [^\s:'"]{1,256} : (?P<secret>[^\s'"]+)"""
)
_IN_QUERY = re.compile(
    rb"""(?i)[?&](?:key|sig|signature|x-amz-signature|auth|pass|pwd)=(?P<secret>[\w%+/=.~-]+)"""
)

_ODBC_PASSWORD = re.compile(rb"""; ?PWD=(?P<secret>[^\s;'"/$][^\s;'"]*)""")

_QUOTED = rb"""\\?"(?P<double>(?:[^"\\\n]|\\[^"\n])*)\\?" | '(?P<single>[^'\n]*)'"""
_IN_A_LINE = re.compile(
    rb"""(?x) %b | (?P<braced>\{[^\s{}$]+\})
    | (?P<bare>(?:[^\s"'&;|<>()`\\$]|\$(?!\()|\\[^\s"'])+)"""
    % _QUOTED
)
_TO_LINE_END = re.compile(rb"""(?x) %b | (?P<bare>[^\s"'{\[|>][^\r\n]*(?<![\s,]))""" % _QUOTED)
_TO_QUOTE = {
    quote: re.compile(rb"(?P<bare>[^%b\r\n]*[^%b\s\\])" % (quote, quote)) for quote in (b'"', b"'")
}
_PAIR = re.compile(rb"""(?<![\w.*-])(?P<name>[\w.-]{1,200}+)(?:=|\\?"[ \t]*:[ \t]*(?=\\?"))""")
_SETTING = re.compile(rb"""(?<![\w.-])(?P<name>[\w.-]{1,200}+)["']?[ \t]*(?:=>|[:=])[ \t]*""")
_OPTION = re.compile(rb"""(?<![^\s'"])--(?P<name>[\w-]{1,80}+)(?:[ ]+|",\s*)(?!"?-)""")
_DEFAULT = re.compile(rb"\$\{(?P<name>\w+):?[-=](?P<secret>[^\s\"'$}][^\"'}\n]*)\}")
_NAME_AND_VALUE = re.compile(
    rb"""\b(?:name|key)"?:[ ]*["']?(?P<name>[\w.-]{1,200})["']?,?\s+"?value"?:[ ]*"""
)
# What may follow a YAML key whose value is on the lines below.
_BLOCK_START = re.compile(rb"(?P<style>[|>][1-9+-]{0,2})?[ \t]*(?:#[^\n]*)?\r?\n")
_BLOCK_LINE = re.compile(rb"(?P<indent> *)(?P<text>[^\r\n]*)\r?\n?")
_NO_SCALAR = re.compile(rb"[-#\[{&*!?]|.*:(?:\s|\Z)")
_TRIPLE_QUOTED = re.compile(rb"""(?:"{3}|'{3})\s*(?P<bare>[^\s"']+)""")
_ELEMENT = re.compile(rb"<(?P<name>[\w.-]{1,80})>(?P<secret>[^<>\s][^<>\n]*)</")
_HEADER = re.compile(
    rb"""(?xi) \b(?: authorization"?:[ ]*"?(?:[a-z]+[ ]+)? | bearer[ ]+(?=[\w.~+/-]{16})
                   | (?:x-[\w-]{0,30}(?:key|token|secret)|private-token|api-?key|cookie):[ ]* )
    (?!(?:bearer|basic|token)\b) (?P<secret>[\w.~+/-][\w.~+/=:%-]*+)(?![ ]+\$)"""
)
# Programs that take a password after a short option.
_SHORT_OPTION = re.compile(
    rb"""(?x) \b(?:
        (?:mysql\w*|mariadb)[ ] (?:[^\n;|&]{0,200}?[ ])? -p(?=\S)
      | (?:sshpass|(?:docker|podman)[ ]login|mongo\w*)[ ] (?:[^\n;|&]{0,200}?[ ])?? -p[ ]*
      | (?<=-)pass(?:in|out)?[ ]+pass:
      | redis-cli[ ] (?:[^\n;|&]{0,200}?[ ])? -a[ ]+
      | curl[ ] (?:[^\n;|&]{0,200}?[ ])? (?:-u|--user)[ =]?['"]?[^\s:'"]*:
      | (?:config(?:ure)?[ ]set)[ ]\S*(?:[Tt]oken|password|secret\w*)[ ]+ )"""
)
_SIGNS_OF_A_COMMAND = (b" -", b" set ", b'"--')

_REFERENCE = re.compile(
    rb"""(?x) \$ (?: \w+ | [@*] | \{ (?:env:)? [\w.]+ (?: :?-(?:\$\w+)? | :?\?[^}]* )? \} )
      (?:[/:].*)?
    | \$\{[0-9]:?-\w*\} | (?:~|\.\.?)/[\w./-]+ | (?:ctrl|alt)-\w+ | \^.
    | \$?\{\{.* | %[({\w].*[%s}] | <.*> | \s.*
    | (?i:true|false|null|none|yes|no|on|off) | [01] | shadowsh-redacted.*"""
)
_DOLLAR_WORD = re.compile(rb"\$(\w+)")
# As people name a variable that holds a password: $1, $DB2_PASS, $db_pass, $dbPass, $pass2.
_VARIABLE_NAME = re.compile(
    rb"""(?x) \d | [A-Z]+\d? | [A-Z\d]*_[A-Z\d_]* | [a-z\d]*_[a-z\d_]* | [a-z]+\d?
    | (?>[A-Z]?[a-z]{2,}|[A-Z]{2,}(?![a-z])|_)+"""
)


def is_generated(value: bytes) -> bool:
    """Whether a value that starts with a dollar sign is too random to be a variable's name."""
    word = _DOLLAR_WORD.match(value)
    if not word or b"_" in word[1] or word[1].islower() or word[1].isupper():
        return False
    return len(re.findall(rb"\d[A-Za-z]", word[1])) > 1


def is_literal(value: bytes) -> bool:
    """Whether a value spells something out, rather than naming a variable or being a switch."""
    return bool(value) and (not _REFERENCE.fullmatch(value) or is_generated(value))


def _is_password(value: bytes) -> bool:
    """As `is_literal`, for a URL's password, where less is needed to take $word for one."""
    word = _DOLLAR_WORD.match(value)
    return is_literal(value) or bool(word and not _VARIABLE_NAME.fullmatch(word[1]))


def _secrets_of(patterns: Iterable[re.Pattern[bytes]], text: bytes) -> Iterator[Span]:
    matches = (match for pattern in patterns for match in pattern.finditer(text))
    return (match.span("secret") for match in matches if is_literal(match["secret"]))


def private_keys(text: bytes) -> Iterator[Span]:
    """The span of each line of each private key, without the quotes and line ends around it."""
    for start in _KEY_START.finditer(text):
        end = text.find(b"-----END", start.end())
        lines = _KEY_LINE.finditer(text, start.end(), len(text) if end < 0 else end)
        yield from (line.span(1) for line in lines)


def tokens(text: bytes) -> Iterator[Span]:
    """The spans of the tokens whose format gives them away, under any name."""
    if not _LONG_WORD.search(text):
        return
    for match in (match for pattern in _TOKENS for match in pattern.finditer(text)):
        if not (match.start() and _WORD_CHARACTER.match(text, match.start() - 1)):
            yield match.span()
    yield from _secrets_of([_WEBHOOK], text)


def _logins_without_scheme(text: bytes) -> Iterator[Span]:
    patterns = [_PROXY_LOGIN, _LOGIN_AND_PORT] if _HOST_AND_PORT.search(text) else [_PROXY_LOGIN]
    matches = (match for pattern in patterns for match in pattern.finditer(text))
    return (match.span("secret") for match in matches if _is_password(match["secret"]))


def logins(text: bytes) -> Iterator[Span]:
    """The password in each URL or proxy's address, or the token that stands in for a login."""
    yield from registry_tokens(text)
    if text.find(b"proxy-user") >= 0 or text.find(b" -U") >= 0:
        yield from _secrets_of([_PROXY_USER], text)
    if text.find(b"@") < 0:
        return
    yield from _logins_without_scheme(text)
    for match in _LOGIN.finditer(text):
        user, password = match["user"], match["password"] or b""
        has_paths = _HAS_PATHS.search(text, max(0, match.start() - 8), match.start())
        is_port = _PORT_AND_PATH.match(password) and (has_paths or password.endswith(b"/"))
        if _TOKEN_AS_USER.fullmatch(user) and not is_port:
            yield match.start("user"), match.end() - 1
        elif _is_password(password) and not is_port and not user.startswith(b"git@"):
            yield match.span("password")
    if text.find(b"(") >= 0 or text.find(b"jdbc:") >= 0:
        yield from _secrets_of(_BARE_LOGINS, text)


def _value_at(text: bytes, at: int, pattern: re.Pattern[bytes]) -> Iterator[Span]:
    if (value := pattern.match(text, at)) and (group := value.lastgroup):
        runs_a_command = group == "double" and re.search(rb"\$\(|`", value[group])
        if is_literal(value[group]) and not runs_a_command:
            yield value.span(group)


def _named(
    text: bytes, start: re.Pattern[bytes], value: re.Pattern[bytes], wanted: Callable[[bytes], bool]
) -> Iterator[Span]:
    for match in start.finditer(text):
        if wanted(match["name"]):
            yield from _value_at(text, match.end(), value)


def _named_in_place(
    text: bytes, pattern: re.Pattern[bytes], wanted: Callable[[bytes], bool]
) -> Iterator[Span]:
    matches = (match for match in pattern.finditer(text) if wanted(match["name"]))
    return (match.span("secret") for match in matches if is_literal(match["secret"]))


def _is_secret_in_a_line(name: bytes) -> bool:
    return (
        looks_secret(name) if name.isupper() else name.lower() == b"pwd" or is_surely_secret(name)
    )


def _value_below(text: bytes, key: re.Match[bytes]) -> Iterator[Span]:
    """The value of a YAML key, if it is a text on the lines below it."""
    start = _BLOCK_START.match(text, key.end())
    if not start or not key[0].rstrip().endswith(b":"):
        return
    before = text[text.rfind(b"\n", 0, key.end()) + 1 : key.end()]
    column, at, lines = len(before) - len(before.lstrip(b" -")), start.end(), []
    while at < len(text) and (line := _BLOCK_LINE.match(text, at)):
        if content := line["text"].rstrip():
            if len(line["indent"]) <= column:
                break
            if not start["style"] and _NO_SCALAR.match(content):
                return
            lines.append((line.start("text"), line.start("text") + len(content)))
        at = line.end()
    if len(lines) == 1 and text[lines[0][0]] in b"\"'" and not start["style"]:
        yield from _value_at(text, lines[0][0], _TO_LINE_END)
    elif any(b" " in text[first:last] for first, last in lines):
        lines = [(lines[0][0], lines[-1][1])]  # prose is judged as a whole
        yield from (span for span in lines if is_literal(text[span[0] : span[1]].split(b"\n")[0]))
    else:
        yield from (span for span in lines if is_literal(text[span[0] : span[1]]))


def settings(text: bytes, is_secret: Callable[[bytes], bool]) -> Iterator[Span]:
    """The values of secret settings in JSON, YAML, TOML, INI, XML and their like."""
    for match in _SETTING.finditer(text):
        if is_secret(match["name"]):
            before = text[text.rfind(b"\n", 0, match.start()) + 1 : match.end()]
            open_quote = next((q for q in _TO_QUOTE if before.count(q) % 2), None)
            # Inside a string, as in "A_TOKEN=…", the value ends with that string.
            yield from _value_at(text, match.end(), _TO_QUOTE.get(open_quote or b"", _TO_LINE_END))
            yield from _value_at(text, match.end(), _TRIPLE_QUOTED)
            yield from _value_below(text, match)
    for match in _NAME_AND_VALUE.finditer(text):
        if is_secret(match["name"]):
            # In a JSON object on one line, an unquoted value is no text.
            if not match[0].rstrip().endswith(b'":') or text.startswith(b'"', match.end()):
                yield from _value_at(text, match.end(), _TO_LINE_END)
            yield from _value_below(text, match)
    yield from _named_in_place(text, _ELEMENT, is_secret)
    for name, (start, end) in named_values(text):
        if is_secret(name) and is_literal(text[start:end]):
            yield start, end


def assignments(text: bytes, is_secret: Callable[[bytes], bool]) -> Iterator[Span]:
    """The values of secret variables that a command line sets, as in `A_TOKEN=… ./deploy`."""
    spans = _named(text, _PAIR, _IN_A_LINE, is_secret)
    return (span for span in spans if not text.startswith(b"(", span[1]))


def arguments_and_headers(text: bytes) -> Iterator[Span]:
    """The secrets that a command passes to a program, or that an HTTP header carries."""
    yield from _secrets_of([_HEADER], text)
    if any(text.find(sign) >= 0 for sign in _SIGNS_OF_A_COMMAND) or text.startswith(b"--"):
        yield from _named(text, _OPTION, _IN_A_LINE, is_surely_secret)
        for option in _SHORT_OPTION.finditer(text):
            yield from _value_at(text, option.end(), _IN_A_LINE)


def find_secrets(text: bytes) -> list[Span]:
    """Every secret in a command line, a script or a variable's value. The spans may overlap."""
    return [
        *(*private_keys(text), *tokens(text), *logins(text), *arguments_and_headers(text)),
        *_named(text, _PAIR, _IN_A_LINE, _is_secret_in_a_line),
        *_named_in_place(text, _DEFAULT, _is_secret_in_a_line),
        *_secrets_of([_IN_QUERY, _ODBC_PASSWORD], text),
    ]
