"""Who may come in. A code in a link is swapped for a signed pass in a cookie."""

import hmac
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from itsdangerous import Signer

from workbench.store.secrets import home_secret

PASS_COOKIE = "workbench_pass"
Role = Literal["student", "instructor"]
_ROLES: tuple[Role, ...] = ("instructor", "student")
_LETTERS = "ABCDEFGHJKMNPQRSTUVWXYZ23456789"  # none that look alike on a projector


class Passes:
    """All come from one secret in the home, so a restart in mid-class locks nobody out."""

    def __init__(self, home: Path) -> None:
        secret = home_secret(home, "classroom").encode()
        student, instructor = (hmac.digest(secret, role, "sha256") for role in (b"student", b"instructor"))
        self.codes: dict[Role, str] = {
            "student": "".join(_LETTERS[byte % len(_LETTERS)] for byte in student[:6]),
            "instructor": instructor[:16].hex().upper(),
        }
        self._signer = Signer(secret)
        # A browser sends a host's cookies to every port, so two classes there need two names.
        self.cookie_name = f"{PASS_COOKIE}_{hmac.digest(secret, b'cookie name', 'sha256')[:4].hex()}"

    def role_of_code(self, code: str) -> Role | None:
        typed = re.sub(r"[\s-]", "", code).upper().encode()
        return next((role for role in _ROLES if hmac.compare_digest(typed, self.codes[role].encode())), None)

    def issue(self, role: Role) -> str:
        return self._signer.sign(role).decode()

    def role_in(self, cookies: Mapping[str, str]) -> Role | None:
        """Earlier releases gave every home's pass the bare name."""
        return self.role_of_pass(cookies.get(self.cookie_name) or cookies.get(PASS_COOKIE))

    def role_of_pass(self, cookie: object) -> Role | None:
        shown = str(cookie).encode()
        return next((role for role in _ROLES if hmac.compare_digest(shown, self.issue(role).encode())), None)


def change_codes(home: Path) -> None:
    """Ends every earlier link and pass. Visitors keep their progress, which hangs on another cookie."""
    (home / "classroom.key").unlink(missing_ok=True)
