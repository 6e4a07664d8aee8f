"""A small MCP server, on standard input and output: `python -m workbench.agents.mcp_server`.

The SDK makes a tool's schema from the function's annotations, and its description from the docstring. The
read-only hint tells a client that a call needs no approval, though it is only the server's own word.
"""

import re
import tomllib

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp_types import ToolAnnotations

from workbench.core.resources import DATA

server = MCPServer("GPU data sheets", log_level="CRITICAL")


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def gpu_specs(gpu: str) -> str:
    """Get the memory, bandwidth and speed of a GPU, such as H100."""
    sheets = tomllib.loads((DATA / "hardware.toml").read_text("utf-8"))["gpus"]
    words = re.findall(r"[a-z]+\d+[a-z]*", gpu.lower())
    for name, sheet in sheets.items():
        if name.split("-")[0] in words:
            return (
                f"{name}: {sheet['sold_as_gb']} GB of memory, {sheet['memory_gb_per_s']} GB/s of bandwidth, "
                f"and {sheet['teraflops']} teraflops in 16 bits."
            )
    raise ToolError(f"There is no such GPU. They are: {', '.join(sheets)}.")


if __name__ == "__main__":
    server.run()
