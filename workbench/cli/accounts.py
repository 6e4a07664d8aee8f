"""The commands for keys and credit."""

import json
from dataclasses import asdict
from datetime import UTC, datetime
from decimal import Decimal
from typing import TYPE_CHECKING, Annotated

import typer

from workbench.core.conversation import check_name
from workbench.core.errors import InvalidInput

if TYPE_CHECKING:
    from workbench.bench import Workbench

keys = typer.Typer(help="Make, list and revoke API keys.", no_args_is_help=True)
credits = typer.Typer(help="Grant credit, and see where it went.", no_args_is_help=True)

Tenant = Annotated[str, typer.Option(help="The tenant's name.")]
Day = Annotated[datetime | None, typer.Option(formats=["%Y-%m-%d"], help="Midnight UTC on this day.")]


@keys.command()
def create(
    tenant: Tenant,
    tier: Annotated[
        str | None, typer.Option(help="free, pro or enterprise. Left out, it stays as it is.")
    ] = None,
    credit: Annotated[
        str | None, typer.Option(help="Dollars, in place of a new tenant's starting credit.")
    ] = None,
) -> None:
    """Print a new key. Only its hash is stored, so it cannot be shown again."""
    with open_workbench() as bench:
        accounts = bench.internals.services.accounts
        if credit is not None and accounts.find(check_name(tenant, "The tenant's name")):
            raise InvalidInput(f"{tenant} has had its starting credit. Use `workbench credits grant`.")
        accounts.open(check_name(tenant, "The tenant's name"), tier, credit)
        print(bench.create_key(tenant))


@keys.command("list")
def list_keys() -> None:
    """Print each key's id, the day it was made, whether it works, and its tenant."""
    with open_workbench() as bench:
        for key in bench.internals.services.keys.records():
            made = datetime.fromtimestamp(key.created_at, UTC).date()
            print(f"{key.id}  {made}  {'revoked' if key.revoked_at else 'active':7}  {key.tenant}")


@keys.command()
def revoke(key: Annotated[str, typer.Argument(help="The key, or its id.")]) -> None:
    """Make a key useless, at once and on every gateway."""
    with open_workbench() as bench:
        bench.revoke_key(key)
    print("Revoked.")


@credits.command()
def grant(
    tenant: Tenant,
    amount: Annotated[str, typer.Option(help="US dollars.")],
    days: Annotated[float | None, typer.Option(help="How long it lasts. By default, for ever.")] = None,
    id: Annotated[str, typer.Option(help="Makes the command safe to repeat: an id names one grant.")] = "",
) -> None:
    """Add credit. Whatever expires soonest is spent first."""
    with open_workbench() as bench:
        bench.grant(tenant, amount.removeprefix("$"), days, id=id)
        print(f"The balance of {tenant} is ${bench.credit(tenant).balance:f}.")


@credits.command()
def invoice(
    tenant: Tenant,
    since: Day = None,
    until: Day = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with money as exact text.")] = False,
) -> None:
    """Print usage and cost by model, and the tenant's credit as it stands now."""
    start, end = (day.replace(tzinfo=UTC).timestamp() if day else None for day in (since, until))
    with open_workbench() as bench:
        if not bench.internals.services.accounts.find(check_name(tenant, "The tenant's name")):
            raise InvalidInput(f"There is no tenant {tenant!r}.")
        bill = bench.bill(tenant, since=start, until=end)
        statement = bench.credit(tenant)
    if as_json:
        print(json.dumps(asdict(bill) | {"credit": asdict(statement)}, indent=2, default=_plain))
        return
    print(f"{'model':12}{'requests':>10}{'tokens in':>12}{'cached':>12}{'tokens out':>12}  assumed cost")
    for model, line in (*bill.by_model.items(), ("total", bill)):
        tokens = (line.usage.prompt_tokens, line.usage.cached_tokens, line.usage.completion_tokens)
        print(f"{model:12}{line.requests:10,}{''.join(f'{count:12,}' for count in tokens)}  ${line.cost:f}")
    print("\n" + "\n".join(f"{name:12}${amount:f}" for name, amount in asdict(statement).items()))


def _plain(amount: Decimal) -> str:
    return f"{amount:f}"


def open_workbench() -> "Workbench":
    from workbench.bench import Workbench  # slow to import, and --help does not need it

    return Workbench()
