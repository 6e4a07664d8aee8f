"""Envelope encryption. Each tenant's text has a key of its own, which is stored sealed by the master key.

    master key (outside the database) -> seals a tenant's data key -> seals that tenant's text

So the text in a stolen database is noise. And deleting one tenant's key ends its text everywhere, backups of
the log included, as long as they do not also hold that key. This is called crypto-shredding. In production
the master key stays in a key management service, which seals and opens data keys and never hands it out.

Sealing is AES-GCM, which also authenticates: a wrong key or a changed byte fails, and never yields nonsense.
"""

import hashlib
import os
from collections.abc import Collection

import sqlalchemy as sa
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM, AESSIV

from workbench.core.formatting import counted
from workbench.store.schema import other_keys, tenants

_NONCE_BYTES = 12


class Key:
    def __init__(self, secret: bytes) -> None:
        self._cipher = AESGCM(secret)

    def seal(self, data: bytes, label: str) -> bytes:
        """The label is not stored, but must match, so that a payload cannot be moved to another row."""
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, data, label.encode())

    def open(self, sealed: bytes, label: str) -> bytes | None:
        try:
            return self._cipher.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], label.encode())
        except InvalidTag:
            return None


class Vault:
    """A tenant whose key another master key sealed gets a second. The first stays, for when that is found."""

    def __init__(self, secret: str) -> None:
        self._master = Key(hashlib.sha256(secret.encode()).digest())
        self._name = hashlib.sha256(b"name of " + secret.encode()).hexdigest()[:16]
        # AES-SIV needs no nonce, so every gateway turns a name into the same pseudonym.
        self._pseudonyms = AESSIV(hashlib.sha512(b"pseudonyms of " + secret.encode()).digest())

    def pseudonym(self, name: str) -> str:
        """Unlike a hash of the name, it cannot be checked against a guess without the master key."""
        return self._pseudonyms.encrypt(name.encode(), None).hex()

    def behind(self, pseudonym: str) -> str | None:
        """The name, or None if the pseudonym was not made with this master key."""
        try:
            return self._pseudonyms.decrypt(bytes.fromhex(pseudonym), None).decode()
        except (InvalidTag, ValueError):
            return None

    def keys(self, connection: sa.Connection, names: Collection[str]) -> dict[str, Key | None]:
        """For each of these tenants that exists, its key, or None if it has none under this master key."""
        mine = sa.and_(other_keys.c.tenant == tenants.c.name, other_keys.c.master == self._name)
        sealed = sa.func.coalesce(other_keys.c.data_key, tenants.c.data_key)
        rows = connection.execute(
            sa.select(tenants.c.name, sealed)
            .outerjoin_from(tenants, other_keys, mine)
            .where(tenants.c.name.in_(names))
        )
        return {name: self._data_key(name, sealed_key) for name, sealed_key in rows}

    def _data_key(self, tenant: str, sealed: bytes | None) -> Key | None:
        secret = self._master.open(sealed, tenant) if sealed else None
        return Key(secret) if secret else None

    def keys_to_write_with(self, connection: sa.Connection, names: Collection[str]) -> dict[str, Key]:
        """A tenant that has been deleted is left out."""
        keys = self.keys(connection, names)
        for name in sorted(name for name, key in keys.items() if key is None):
            new = self._master.seal(os.urandom(32), name)
            # Another gateway may be doing the same, so the key is set only if there is still none.
            its_row = tenants.c.name == name
            first = sa.func.coalesce(tenants.c.data_key, new)
            connection.execute(tenants.update().where(its_row).values(data_key=first))  # and so locks the row
            if self.keys(connection, [name]) == {name: None}:
                connection.execute(
                    other_keys.insert(), {"tenant": name, "master": self._name, "data_key": new}
                )
            keys |= self.keys(connection, [name])
        return {name: key for name, key in keys.items() if key}

    def lasting_key(self, connection: sa.Connection, name: str) -> Key | None:
        """The tenant's key, unless there is a sign that this master key is not the home's own."""
        first = connection.scalar(sa.select(tenants.c.data_key).filter_by(name=name))
        if first:
            return self._data_key(name, first)
        if self.problem(connection):
            return None
        return self.keys_to_write_with(connection, [name]).get(name)

    def problem(self, connection: sa.Connection) -> str:
        """Whether text has been stored that this master key cannot open."""
        some = (
            sa.select(tenants.c.name, tenants.c.data_key).where(tenants.c.data_key.is_not(None)).limit(1_000)
        )
        locked = [name for name, key in connection.execute(some) if not self._master.open(key, name)]
        if not locked:
            return ""
        return (
            f"The log key is not the one that sealed the text and files of {counted(len(locked), 'tenant')}, "
            f"such as {locked[0]}. To read those, restore the home's log.key or set WORKBENCH_LOG_KEY. "
            "Meanwhile new text is sealed with the present key, so keep a copy of that too."
        )
