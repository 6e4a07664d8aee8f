"""The Agents page with a user's own MCP server, in a browser. The model is a scripted server."""

import json
import sys

import mcp_shop
from browser import APP, at_rest, click, expect, reload, serving
from test_tools import calls

from workbench.core.resources import ROOT

COUNT_PAUSES = """() => {
    const old = document.querySelector("[class*=st-key-Approve-]").className;
    window.paused = [];
    addEventListener("animationstart", ({ animationName, target }) => {
        if (animationName === "wb-unread" && target.className !== old) window.paused.push(target);
    }, true);
}"""


def test_only_a_click_calls_a_users_tool_and_an_approved_action_happens_once(tab, upstream, tmp_path):
    (log := tmp_path / "calls").touch()
    server = {"command": [sys.executable, mcp_shop.__file__], "env": {"SHOP_LOG": str(log)}}
    env = {f"WORKBENCH_{name.upper()}": value for name, value in upstream.settings.items()}
    payments = calls(("pay", {"to": "ann"}), ("pay", {"to": "bob"}))
    one_run = [calls(("stock", {})), payments, calls(text="Ann is paid.")]
    upstream.script["large"] += [*one_run, *one_run, payments]

    with serving(APP, ROOT, WORKBENCH_MCP_SERVERS=json.dumps([server]), **env) as (url, _):
        tab.goto(f"{url}/agents?prompt=Pay+ann.&predict=false")
        expect(tab.get_by_text("never starts by itself")).to_be_visible()
        reload(tab, "never starts by itself")
        assert upstream.bodies == []

        click(tab, "Run")
        expect(tab.get_by_test_id("stCode")).to_contain_text('"to": "ann"')
        tab.reload()
        expect(tab.get_by_test_id("stCode")).to_contain_text('"to": "ann"')
        assert log.read_text() == "stock {}\n"
        expect(tab.get_by_text("Call 1 of 2")).to_be_visible()
        expect(tab.get_by_text("waits for your approval", exact=True)).to_have_count(2)
        expect(tab.get_by_role("button", name="Run")).to_be_disabled()
        tab.evaluate(COUNT_PAUSES)
        tab.get_by_role("button", name="Approve").dblclick()
        expect(tab.get_by_test_id("stCode")).to_contain_text('"to": "bob"')
        tab.wait_for_function("[...window.paused].length > 0")  # the new Approve takes no click at first
        expect(tab.get_by_text("Call 2 of 2")).to_be_visible()
        expect(tab.get_by_text("approved, and waits")).to_be_visible()
        click(tab, "Decline")
        expect(tab.get_by_text("With compaction, the last context")).to_be_visible()
        reload(tab, "With compaction, the last context")
        assert log.read_text() == 'stock {}\npay {"to": "ann"}\n'
        replayed = [one["content"] for one in upstream.bodies[5]["messages"] if one["role"] == "tool"]
        assert replayed == ['{"nails": 93}', "Paid.", "The user did not allow this."]

        click(tab, "Run")
        expect(tab.get_by_test_id("stCode")).to_contain_text('"to": "ann"')
        click(tab, "Stop")
        expect(tab.get_by_text("This run was stopped early")).to_be_visible()
        tab.goto(f"{url}/agents?prompt=Pay+bob.&predict=false")
        expect(tab.get_by_text("The input has changed")).to_be_visible()
        at_rest(tab)
        assert len(upstream.bodies) == 7
        assert log.read_text() == 'stock {}\npay {"to": "ann"}\n'
