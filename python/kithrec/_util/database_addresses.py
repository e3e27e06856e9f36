"""The address of a SQLite file or a PostgreSQL database, and how to show it without its password."""

import os
import re
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path
from typing import TypeAlias
from urllib.parse import quote, urlencode

from kithrec._util.extras import require_extra
from kithrec._util.paths import PathLike, as_path, is_url, matches
from kithrec.errors import InputError

Location: TypeAlias = Path | dict[str, str]  # A SQLite file, or libpq's parameters.

_SECRETS = "password", "sslpassword", "oauth_client_secret", "scram_client_key", "scram_server_key"
_NO_FILE_NAME = re.compile(
    r"^[\w+]{2,}:|://|:.*@|password\s*=|(^|[\s;'\"])(host|hostaddr|port|dbname|database|user|service)\s*=", re.I | re.S
)
_SCHEME = re.compile(
    r"\s*(jdbc:)?(postgres|pg|sqlite|mysql|mariadb|mssql|sqlserver|oracle|redshift|snowflake)[\w+]*:", re.I
)
_BAD_ADDRESS = (
    "The address of a database is a path, sqlite:///PATH, postgresql://USER:PASSWORD@HOST/DATABASE or "
    "'host=HOST dbname=DATABASE'. In a URL's password, write @ as %40, & as %26 and % as %25."
)


def is_database(given: object) -> bool:
    """Whether an input is a SQLite file, or is written as the address of a database and names no file."""
    if not isinstance(given, str | os.PathLike):
        return False
    if os.path.isfile(file := as_path(given)):  # noqa: PTH113  The name may be too long.
        with suppress(OSError), file.open("rb") as stream:
            return stream.read(16) == b"SQLite format 3\0"
    text = os.fsdecode(given)
    if is_url(text) or _SCHEME.match(text):
        return _SCHEME.match(text) is not None
    return not file.is_absolute() and _NO_FILE_NAME.search(text) is not None and not os.path.lexists(matches(text)[0])


def parsed(address: PathLike) -> Location:
    """Parse the address of a SQLite file or of PostgreSQL. No error repeats it, as it may hold a password."""
    text = os.fspath(address)
    is_absolute = Path(text).is_absolute() and not text.startswith("//")
    if text.startswith("sqlite:///"):
        text = text.removeprefix("sqlite:///")
    elif not is_absolute and _NO_FILE_NAME.search(text):
        return _libpq_parameters(text)
    if text in ("", ":memory:"):
        raise InputError(_BAD_ADDRESS)
    return Path(text).absolute()


def _libpq_parameters(text: str) -> dict[str, str]:
    require_extra("psycopg", "serve", "PostgreSQL")
    from psycopg import ProgrammingError
    from psycopg.conninfo import conninfo_to_dict

    # After a bare / or @, libpq would take the rest of a password for the database or the host, which messages show.
    if url := re.fullmatch(r"postgres(?:ql)?(?:\+\w+)?://([^:/@]*:[^@]*@)?(.*)", text, re.S):
        if re.search("@.*@|password=.*@", text, re.I | re.S):
            raise InputError(_BAD_ADDRESS)
        text = f"postgresql://{quote(url[1] or '', safe=':@%')}{url[2]}"
    with suppress(ProgrammingError, UnicodeError):
        parameters = {name: str(value) for name, value in conninfo_to_dict(text).items()}
        ports = filter(None, parameters.get("port", "").split(","))
        is_misread = "=" in parameters.get("host", "") or re.search("(?i)://|password=", parameters.get("dbname", ""))
        if all(port.isdecimal() and int(port) < 65536 for port in ports) and not is_misread:
            return parameters
    raise InputError(_BAD_ADDRESS)


def shown_address(location: Location) -> str:
    """The file's path, or a URL with no user and no password."""
    if isinstance(location, Path):
        return str(location)
    servers = zip_longest(*(location.get(name, "").split(",") for name in ("host", "port")), fillvalue="")
    hosts = ",".join(f"{host}:{port}" if port else host for host, port in servers)
    return f"postgresql://{hosts}/{location.get('dbname', '')}"


def address_without_secrets(parameters: dict[str, str]) -> str:
    """Return a URL that is safe to write down. libpq then takes a password from PGPASSWORD or ~/.pgpass."""
    public = {name: value for name, value in parameters.items() if name not in _SECRETS}
    return f"postgresql://?{urlencode(public, quote_via=quote)}"


def without_secrets(text: str, location: Location) -> str:
    for name in _SECRETS:
        if isinstance(location, dict) and (secret := location.get(name)):
            text = text.replace(secret, "***")
    return text
