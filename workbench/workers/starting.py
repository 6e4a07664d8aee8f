"""Build a service inside its worker, on the GPU if it proves to run there."""

import pkgutil
from pathlib import Path

from workbench.settings import Settings
from workbench.workers.protocol import Load, Service


def start_service(load: Load, folder: Path) -> tuple[Service, str]:
    """The service, and if a GPU was passed over, why. One that can use a GPU has `try_out`."""
    kind = pkgutil.resolve_name(load.service)

    def build(settings: Settings) -> Service:
        service: Service = kind(folder, settings, **load.options)
        return service

    if not hasattr(kind, "try_out"):
        return build(load.settings), ""
    from workbench.engine.devices import on_best_device  # not at the top, since speaking needs no torch

    return on_best_device(load.settings, build, kind.try_out)
