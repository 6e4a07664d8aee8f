import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import BARE, final_prompt

from workbench import InvalidInput, Workbench
from workbench.core.errors import NotAllowed
from workbench.labs.prompts.sample import SAMPLE, add_sample
from workbench.prompts.entry import EditConflict
from workbench.prompts.template import render


@pytest.mark.parametrize("code", ["{{ 7*7 }}", "{{ a.__class__ }}", "{{ a | upper }}", "{{ a() }}", "{{ a"])
def test_a_template_cannot_hold_an_expression(code):
    with pytest.raises(InvalidInput, match=r"Line 2.*between \{\{ and \}\}.*write \\\{\{"):
        render(f"Hello\n{code}", {"a": "x"})


def test_a_value_is_never_read_as_a_template_and_cannot_grow_past_the_limit():
    filled = render(r'{{ a }} \{{b}} {% if %} {"x": {"y": 1}}', {"a": r"{{b}} \1", "b": "secret"})
    assert filled == r'{{b}} \1 {{b}} {% if %} {"x": {"y": 1}}'
    with pytest.raises(InvalidInput, match="limit"):
        render("{{a}}" * 5000, {"a": "x" * 30_000})


def test_roles_and_review_guard_prod_and_every_change_is_audited(bench, tenant):
    add_sample(bench, tenant)
    owner, editor, reviewer, viewer, stranger = (
        bench.prompts(tenant=tenant, who=who) for who in ("owner", "editor", "reviewer", "viewer", "other")
    )
    for forbidden in (
        lambda: stranger.get(SAMPLE),
        lambda: viewer.save(SAMPLE, "x", base=2),
        lambda: viewer.label(SAMPLE, "dev", 1),
        lambda: reviewer.save(SAMPLE, "x", base=2),
        lambda: editor.grant(SAMPLE, "editor", "reviewer"),
        lambda: owner.approve(SAMPLE, 2),
        lambda: owner.label(SAMPLE, "PROD", 2),
    ):
        with pytest.raises(NotAllowed):
            forbidden()
    owner.grant(SAMPLE, "editor", "reviewer")
    with pytest.raises(NotAllowed, match="someone else"):
        editor.approve(SAMPLE, 2)
    reviewer.approve(SAMPLE, "dev")
    owner.label(SAMPLE, "prod", 2)
    owner.label(SAMPLE, "prod", 1)
    assert [record.detail for record in viewer.audit(SAMPLE)[:3]] == [
        "moved prod from v2 to v1",
        "moved prod from v1 to v2",
        "approved v2",
    ]
    assert "\n-Be thorough." in viewer.diff(SAMPLE, "prod", "main") and not stranger.find()


@pytest.mark.parametrize("store", ["sqlite", "postgres"])
def test_concurrent_edits_from_two_gateways_lose_nothing(store, tmp_path, request):
    url = request.getfixturevalue("postgres_server").new_database() if store == "postgres" else None
    with Workbench(home=tmp_path, database_url=url) as one, Workbench(home=tmp_path, database_url=url) as two:
        one.prompts().create("p", "first")

        def edit(number):
            with contextlib.suppress(EditConflict):
                return (one, two)[number % 2].prompts().save("p", f"edit {number}", base=1)

        with ThreadPoolExecutor(8) as pool:
            (winner,) = filter(None, pool.map(edit, range(16)))
        assert two.prompts().get("p") == winner and len(two.prompts().find()[0].branches) == 16
        assert {version.text for version in two.prompts().history("p")[1:]} == {
            f"edit {n}" for n in range(16)
        }
        one.records.delete_tenant("demo")
        assert not two.prompts().find()


def test_a_request_follows_its_label_and_its_trace_records_the_version(bench, tenant):
    def ask(owner=tenant, **changes):
        knobs = BARE.replace(stored_prompt=SAMPLE, variables={"reader": "a pilot"}, cache=True, max_tokens=2)
        return bench.ask("Why?", knobs.replace(semantic_cache=False, **changes), tenant=owner)

    add_sample(bench, tenant)
    assert "system\nYou explain things to a pilot." in final_prompt(first := ask())
    bench.prompts(tenant=tenant, who="reviewer").approve(SAMPLE, 2)
    bench.prompts(tenant=tenant).label(SAMPLE, "prod", 2)
    assert "to a pilot in one short sentence.\nWhy?" in final_prompt(second := ask())
    assert [reply.trace.stages["version"].decision.evidence["Version"] for reply in (first, second)] == [1, 2]
    assert ask(stored_prompt=f"{SAMPLE}@v1").outcome == "exact_hit"
    assert "needs a value for reader" in ask(variables="").reason
    assert "no label, branch or version" in ask(stored_prompt=f"{SAMPLE}@staging").reason
    assert "no prompt named" in ask(f"not {tenant}").reason


def test_a_repeated_save_approval_or_label_changes_nothing(tmp_path):
    with Workbench(home=tmp_path) as bench:
        add_sample(bench)
        editor = bench.prompts(who="editor")
        for _ in range(2):
            assert editor.save(SAMPLE, "After the rollback.", base=1, head=2).number == 3
        for _ in range(2):
            with pytest.raises(EditConflict, match="safe as v4"):
                editor.save(SAMPLE, "Too late.", base=1, head=2)
        trail = editor.audit(SAMPLE)
        bench.prompts(who="reviewer").approve(SAMPLE, 1)
        editor.label(SAMPLE, "prod", 1)
        assert editor.audit(SAMPLE) == trail
        assert len(editor.history(SAMPLE)) == 4
