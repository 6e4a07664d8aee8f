"""How a reply and a trace draw themselves in a notebook's cell."""

from workbench.charts.diagram import diagram
from workbench.charts.exchange import exchange
from workbench.charts.markup import tag
from workbench.charts.summary import summary
from workbench.core.trace import Reply, Trace


def cell(result: Reply | Trace) -> str:
    if isinstance(result, Trace):
        return diagram(result)._repr_html_()
    parts = exchange(None, result, links=False), summary(result), diagram(result.trace)
    return tag("div", *parts, style="display: grid; gap: 8px")._repr_html_()
