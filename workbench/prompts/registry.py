"""`bench.prompts`: prompts kept apart from the code that uses them, with versions and reviews.

A prompt changes a product's behaviour as surely as code does, so it needs what code has. The design is
Git's. A version never changes, and has a parent. A branch points at the newest version of a line of edits,
and a label, such as prod, at the one that requests get. So a release only moves a label, and a rollback
moves it back, with nothing to deploy.

Two people may edit at once. Each says which version they started from, and if the branch has moved since,
the later edit is set aside on a branch of its own: that is optimistic concurrency, with nothing lost.

Each change is one transaction, which locks the prompt and writes its audit record.
"""

import contextlib
import difflib
import re
import time
from collections.abc import Callable, Iterator, Sequence
from typing import get_args

import sqlalchemy as sa

from workbench.core.conversation import check_name, check_text
from workbench.core.errors import InvalidInput, NotAllowed
from workbench.gateway.accounts import Accounts
from workbench.privacy import audit
from workbench.prompts.entry import LABELS, NUMBER, EditConflict, Entry, Role, Version
from workbench.prompts.template import variables_in
from workbench.store.database import Database
from workbench.store.schema import prompt_versions, prompts

_ANYONE = ("viewer", "editor", "reviewer")
_MOST_TAGS = 32
_CHANGED = "changed the prompt {}"
_VERSIONS = sa.select(*(prompt_versions.c[name] for name in Version._fields))
_Change = tuple[sa.Connection, Entry, Callable[[str], None]]


class Registry:
    """One tenant's prompts, as one person may use them. `who` is taken on trust."""

    def __init__(self, database: Database, accounts: Accounts, tenant: str, who: str) -> None:
        self._database = database
        self._accounts = accounts
        self._tenant = check_name(tenant, "The tenant's name")
        self._who = check_name(who, "who")

    def create(self, name: str, text: str, *, use_case: str = "", tags: Sequence[str] = ()) -> Version:
        """Its first version starts the branch main, and has the label dev."""
        entry = Entry(name=_slug(name, "A prompt's name"), owner=self._who, labels={"dev": 1})
        _describe(entry, use_case, tags)
        self._accounts.open(self._tenant)
        with self._database.write() as connection:
            made = self._database.insert(prompts).on_conflict_do_nothing().returning(prompts.c.name)
            if not connection.scalar(made, self._key(name) | {"record": ""}):
                raise InvalidInput(f"There is already a prompt named {entry.name}. Save a new version of it.")
            version = self._add(connection, entry, text, None, "", "main")
            self._store(connection, entry, "owner", "created v1")
        return version

    def save(
        self,
        name: str,
        text: str,
        *,
        base: int,
        head: int | None = None,
        branch: str = "main",
        note: str = "",
    ) -> Version:
        """`base` is the version that was edited. A new branch starts from it.

        To edit an older version on purpose, as after a rollback, give the branch's `head` as you saw it.
        Saving the same edit again makes no further version.
        """
        branch = _slug(branch, "A branch's name")
        if branch in LABELS or NUMBER.fullmatch(branch):
            raise InvalidInput(f"A branch cannot be named {branch}, which reads as a label or a version.")
        with self._changing(name, ("editor",), "edit") as (connection, entry, did):
            parent = entry.number_of(base)
            seen = parent if head is None else entry.number_of(head)
            version = self._saved_before(connection, entry, text, parent, branch)
            if version is None:
                has_moved = entry.branches.get(branch, seen) != seen
                kept_on = _aside(branch, entry.latest + 1) if has_moved else branch
                version = self._add(connection, entry, text, parent, note, kept_on)
                did(f"saved v{version.number} on {kept_on}")
        newest = entry.branches[branch]
        if newest != version.number:
            raise EditConflict(
                f"{branch} has moved on to v{newest}. Your edit is safe as v{version.number}. "
                f"Compare the two, and save again from v{newest}.",
                version,
            )
        return version

    def describe(self, name: str, *, use_case: str, tags: Sequence[str]) -> None:
        with self._changing(name, ("editor",), "edit") as (_, entry, did):
            _describe(entry, use_case, tags)
            did("changed the use case and tags")

    def grant(self, name: str, person: str, role: Role | None) -> None:
        """None takes the person's role away."""
        if role not in (*get_args(Role), None):
            raise InvalidInput(f"A role is viewer, editor or reviewer, not {role!r}.")
        with self._changing(name, ("owner",), "give roles in") as (_, entry, did):
            entry.roles.pop(check_name(person, "The person's name"), None)
            if role:
                entry.roles[person] = role
            did(f"gave {person} the role {role or 'of nobody'}")

    def approve(self, name: str, version: int | str) -> None:
        with self._changing(name, ("reviewer",), "approve") as (connection, entry, did):
            found = self._version(connection, entry, version)
            if found.author == self._who:
                raise NotAllowed(f"{self._who} wrote v{found.number}, so someone else must approve it.")
            if entry.approvals.get(found.number) != self._who:
                entry.approvals[found.number] = self._who
                did(f"approved v{found.number}")

    def label(self, name: str, label: str, version: int | str) -> None:
        """An approval lasts, so going back to an earlier release needs no new review."""
        label = str(label).strip().lower()
        if label not in LABELS:
            raise InvalidInput(f"A label is dev, staging or prod, not {label[:60]!r}.")
        with self._changing(name, ("editor", "reviewer"), "move a label of") as (_, entry, did):
            number = entry.number_of(version)
            before = entry.labels.get(label)
            if label == "prod" and number not in entry.approvals:
                raise NotAllowed(f"v{number} needs a reviewer's approval before it goes to prod.")
            if number != before:
                entry.labels[label] = number
                origin = f" from v{before}" if before else ""
                did(f"moved {label}{origin} to v{number}")

    def find(self, tag: str = "") -> list[Entry]:
        """The prompts in which this person has a role."""
        query = sa.select(prompts.c.record).filter_by(tenant=self._tenant).order_by(prompts.c.name)
        with self._database.read() as connection:
            entries = map(Entry.model_validate_json, connection.scalars(query).all())
        theirs = [entry for entry in entries if self._who == entry.owner or self._who in entry.roles]
        return [entry for entry in theirs if not tag or tag.lower() in entry.tags]

    def get(self, name: str, version: int | str = "main") -> Version:
        with self._reading(name) as (connection, entry):
            return self._version(connection, entry, version)

    def history(self, name: str) -> list[Version]:
        with self._reading(name) as (connection, _):
            query = _VERSIONS.filter_by(**self._key(name)).order_by(prompt_versions.c.number)
            return [Version(*row) for row in connection.execute(query)]

    def diff(self, name: str, old: int | str, new: int | str) -> str:
        a = self.get(name, old)
        b = self.get(name, new)
        sides = a.text.splitlines(), b.text.splitlines(), f"v{a.number}", f"v{b.number}"
        return "\n".join(difflib.unified_diff(*sides, lineterm=""))

    def audit(self, name: str) -> list[audit.AuditRecord]:
        """The newest first."""
        with self._reading(name) as (_, entry):
            action = _CHANGED.format(entry.name)
        return audit.trail(self._database, tenant=self._tenant, action=action)

    def _served(self, name: str, pointer: str) -> tuple[Entry, Version]:
        """For the pipeline. A tenant's requests may use any of its prompts."""
        with self._database.read() as connection:
            entry = self._entry(connection, name)
            return entry, self._version(connection, entry, pointer)

    @contextlib.contextmanager
    def _reading(self, name: str) -> Iterator[tuple[sa.Connection, Entry]]:
        with self._database.read() as connection:
            entry = self._entry(connection, name)
            entry.role_of(self._who, _ANYONE, "read")
            yield connection, entry

    @contextlib.contextmanager
    def _changing(self, name: str, allowed: tuple[str, ...], to: str) -> Iterator[_Change]:
        with self._database.write() as connection:
            # A write that changes nothing takes the lock on both databases, before the row is read.
            connection.execute(prompts.update().filter_by(**self._key(name)).values(record=prompts.c.record))
            entry = self._entry(connection, name)
            role = entry.role_of(self._who, allowed, to)
            yield connection, entry, lambda detail: self._store(connection, entry, role, detail)

    def _key(self, name: str) -> dict[str, str]:
        return {"tenant": self._tenant, "name": _slug(name, "A prompt's name")}

    def _entry(self, connection: sa.Connection, name: str) -> Entry:
        record = connection.scalar(sa.select(prompts.c.record).filter_by(**self._key(name)))
        if not record:
            raise InvalidInput(f"This tenant has no prompt named {name}.")
        return Entry.model_validate_json(record)

    def _version(self, connection: sa.Connection, entry: Entry, pointer: int | str) -> Version:
        query = _VERSIONS.filter_by(**self._key(entry.name), number=entry.number_of(pointer))
        return Version(*connection.execute(query).one())

    def _saved_before(
        self, connection: sa.Connection, entry: Entry, text: str, parent: int, branch: str
    ) -> Version | None:
        """This person's same edit, if it heads the branch or has just been set aside from it."""
        candidates = [entry.branches.get(branch), entry.branches.get(_aside(branch, entry.latest))]
        for number in filter(None, candidates):
            version = self._version(connection, entry, number)
            if (version.parent, version.text, version.author) == (parent, text, self._who):
                return version
        return None

    def _add(
        self, connection: sa.Connection, entry: Entry, text: str, parent: int | None, note: str, branch: str
    ) -> Version:
        variables_in(text)
        if "\0" in text + check_text(note, "The note", 2_000, may_be_empty=True):
            raise InvalidInput("The text holds a null character.")
        entry.latest += 1
        entry.branches[branch] = entry.latest
        version = Version(entry.latest, parent, text, self._who, note, time.time())
        connection.execute(prompt_versions.insert(), self._key(entry.name) | version._asdict())
        return version

    def _store(self, connection: sa.Connection, entry: Entry, role: str, detail: str) -> None:
        connection.execute(
            prompts.update().filter_by(**self._key(entry.name)).values(record=entry.model_dump_json())
        )
        action = _CHANGED.format(entry.name)
        audit.record(
            connection, audit.AuditRecord(time.time(), self._who, role, action, self._tenant, detail)
        )


def _aside(branch: str, number: int) -> str:
    """The branch of its own that a version gets after a conflict."""
    return f"{branch}+{number}"[-64:]


def _slug(name: str, what: str) -> str:
    slug = check_name(name, what).strip().lower()
    if not re.fullmatch(r"\w[\w ./-]{0,63}", slug):
        raise InvalidInput(
            f"{what} has up to 64 letters, digits, spaces and the signs _ . / -, unlike {name!r}."
        )
    return slug


def _describe(entry: Entry, use_case: str, tags: Sequence[str]) -> None:
    if isinstance(tags, str):
        tags = [tags]
    if len(tags) > _MOST_TAGS:
        raise InvalidInput(f"A prompt has at most {_MOST_TAGS} tags.")
    entry.use_case = check_text(use_case, "The use case", 2_000, may_be_empty=True)
    entry.tags = sorted({check_name(tag, "A tag").strip().lower() for tag in tags})


def move_label(
    connection: sa.Connection, tenant: str, who: str, reference: str, to: int, only_from: int | None
) -> int | None:
    """For a rollout, within its transaction. Gives the version that the label was on, if it moved."""
    name, _, label = reference.partition("@")
    key = {"tenant": tenant, "name": name}
    lock = prompts.update().filter_by(**key).values(record=prompts.c.record).returning(prompts.c.record)
    if label not in LABELS:
        return None
    record = connection.scalar(lock)
    if not record:
        return None
    entry = Entry.model_validate_json(record)
    before = entry.labels.get(label)
    if only_from not in (None, before):
        return None
    entry.labels[label] = to
    connection.execute(prompts.update().filter_by(**key).values(record=entry.model_dump_json()))
    detail = f"moved {label} from v{before} to v{to}, for a rollout"
    audit.record(
        connection, audit.AuditRecord(time.time(), who, "admin", _CHANGED.format(name), tenant, detail)
    )
    return before
