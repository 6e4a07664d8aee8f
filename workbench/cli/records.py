"""The commands for the request log and tenants' privacy."""

import getpass
import json
from dataclasses import asdict
from typing import Annotated

import typer

from workbench.cli.accounts import Tenant, open_workbench

tenants = typer.Typer(help="Set a tenant's privacy, or delete it.", no_args_is_help=True)


def log(
    tenant: Annotated[str | None, typer.Option(help="Only this tenant's requests.")] = None,
    reviewer: Annotated[bool, typer.Option("--reviewer", help="Also show the text of flagged ones.")] = False,
    limit: Annotated[int, typer.Option(help="The most entries to print.")] = 20,
) -> None:
    """Print the newest requests, one JSON object a line. The look is audited under your login name."""
    with open_workbench() as bench:
        read = bench.records.log
        who = getpass.getuser()
        for entry in read("reviewer" if reviewer else "engineer", who=who, tenant=tenant, limit=limit):
            print(json.dumps(asdict(entry)))


@tenants.command("set")
def configure(
    tenant: Tenant,
    region: Annotated[str | None, typer.Option(help="Chooses that region's policy file.")] = None,
    logged: Annotated[bool | None, typer.Option("--log/--no-log", help="Whether its text is kept.")] = None,
    hold: Annotated[bool | None, typer.Option("--hold/--no-hold", help="Keep its log past expiry.")] = None,
) -> None:
    """Change what is given, and leave the rest."""
    with open_workbench() as bench:
        no_log = None if logged is None else not logged
        bench.records.configure(tenant, region=region, no_log=no_log, legal_hold=hold, who=getpass.getuser())
    print("Saved.")


@tenants.command()
def delete(tenant: Tenant, yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False) -> None:
    """Erase its log, reviews, documents, cached answers, keys, credit and bills."""
    if not yes:
        typer.confirm(f"Erase everything about {tenant!r}, for good?", abort=True)
    with open_workbench() as bench:
        bench.records.delete_tenant(tenant, who=getpass.getuser())
    print("Deleted.")
