"""Waiting for one experiment inside another."""

from workbench.experiments.running import Experiment, Result, report

_POLL_S = 0.1


def await_experiment(inner: Experiment[Result]) -> Result:
    """Its result. Meanwhile its progress is the caller's, and to stop the caller is to stop it too."""
    try:
        while inner.running:
            report(inner.doing)
            inner.wait(_POLL_S)
    finally:
        inner.stop()
    return inner.result()
