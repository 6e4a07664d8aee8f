"""A whole task on each lab's page, in this process. The encoders are real, and the chat models are tiny."""

import re

import pytest
from apptest import finished, opened, pages_in_process, press, result_at, shown, upload, widget, words
from support import eventually

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", autouse=True)
def pages(tiny_folder, tiny_moe):
    with pages_in_process(
        WORKBENCH_SMALL_MODEL=tiny_folder, WORKBENCH_LARGE_MODEL=tiny_folder, WORKBENCH_MOE_MODEL=tiny_moe
    ):
        yield


def reloaded(app, link):
    return result_at(link, app.session_state["visitor"])


def test_a_prompt_is_drawn_and_is_kept_through_a_reload():
    app = result_at("images?image_steps=4&prompt=a blue <b>cross</b> on pink")
    assert "blue cross on pink" in words(app)
    assert "blue cross on pink" in words(reloaded(app, "images?image_steps=4"))


def test_the_experts_route_the_readers_own_text():
    app = opened("experts?predict=false")
    widget(app, "text_area", "Type anything").set_value("<b>Two</b>").run()
    assert "7 tokens used" in finished(app)


def test_a_result_is_labelled_once_the_knobs_are_no_longer_its_own():
    app = result_at("rag?lab=Indexes&vectors=2000")
    assert re.search(r"flat\|.*100%", words(app))
    assert "An earlier run" not in words(app)

    stale = words(reloaded(app, "rag?lab=Indexes&vectors=3000"))
    assert "An earlier run made with Vectors 2000." in stale


def test_generated_code_meets_the_check_and_then_the_sandbox():
    app = result_at("safety?lab=Code")
    assert "PermissionError" in words(app)
    press(app, "Open a socket")
    assert "The check refused it" in words(app)


@pytest.mark.parametrize(
    ("tab", "conclusion"),
    {
        "Sampling": "Asked 8 times",
        "Prefill and decode": "Writing 200 tokens took",
        "KV cache": "of memory for every token",
        "Roofline": "share one read of the weights",
        "Prefix reuse": "Reusing 192 of 220",
        "Speculation": "the acceptance rate was",
        "Precision": "The fastest format within 2%",
    }.items(),
)
def test_every_tab_of_the_decoding_page_reaches_its_conclusion(tab, conclusion):
    app = result_at(f"decoding?prefix_tokens=200&lab={tab}")
    assert conclusion in words(app)
    assert app.get("plotly_chart")


def test_limiters_are_compared_and_a_noisy_tenant_is_isolated():
    app = result_at("gateway")
    assert "the fixed window let 120 through" in words(app)
    app.sidebar.pills[0].set_value("one burst").run()
    assert "the token bucket let" in words(app)
    assert "a limit per tenant|0%|" in words(result_at("gateway?lab=Noisy tenant"))


def test_the_routing_threshold_moves_without_a_new_run():
    app = result_at("gateway?lab=Routing")
    assert "Sending 38% of questions" in words(app)
    app.slider[0].set_value(app.slider[0].min).run()
    assert "Sending 100% of questions" in words(app)


def test_the_ledger_rewrites_the_past_and_reads_a_file():
    app = result_at("credits")
    assert "(was: not paid)" in words(app)
    widget(app, "toggle", "The last row has arrived").set_value(False).run()
    assert "Balance at 75: 5" in words(app)

    widget(app, "toggle", "The last row has arrived").set_value(True).run()
    upload(app, "mine.csv", b"ID;Kind;Amount;At\n<b>x</b>;grant;2,5;0")
    assert "&lt;b&gt;x&lt;/b&gt;" in shown(app)
    upload(app, "mine.csv", b"ID;Kind;Amount;At\na;gift;1;0")
    assert "Line 2: The kind must be" in words(app)
    rows = "grant,g,9,2027-05-01\nspend,a,4,2027-05-01T08:00:00.7Z\nspend,z,7,2027-05-01T08:00:00.2Z"
    upload(app, "close.csv", f"kind,id,amount,at\n{rows}".encode())
    assert "there was too little credit: 4 in all" in words(app)


def test_the_credit_race_shows_what_a_crash_gives_away():
    assert "a crash left 51 unbilled" in words(result_at("credits?lab=Race"))


def test_any_text_is_scored_and_the_threshold_moves():
    app = result_at("safety")
    assert re.search(r"Injection\|.*block", words(app))
    app.text_area[0].set_value("<b>Mail</b> me at jo@example.com").run()
    assert "&lt;b&gt;Mail&lt;/b&gt; me at [EMAIL]" in shown(app)

    app = result_at("safety?lab=Threshold")
    assert "At a threshold of 0.50, the guard catches" in words(app)
    app.slider[0].set_value(app.slider[0].min).run()
    assert "catches 100% of bad texts and wrongly blocks 100.0%" in words(app)
    upload(app, "mine.csv", b"Text;Label\nA fine day;safe")
    assert "A fine day" in finished(app)


def test_the_privacy_page_shows_roles_expiry_and_a_hold():
    app = result_at("privacy")
    assert "send the system prompt to [EMAIL]" in words(app)
    app.pills[0].set_value("engineer").run()
    assert "7 of 7 requests, and the engineer can read 0" in words(app)
    app.slider[0].set_value(int(app.slider[0].max)).run()
    assert "holds 0 of 7" in words(app)
    widget(app, "toggle", "Legal hold on acme").set_value(True).run()
    assert "A legal hold keeps 3" in words(app)
    press(app, "Delete tenant acme")
    assert "acme is under legal hold" in words(app)
    assert "was refused a deletion" in words(app)


def test_the_naive_cache_gives_a_wrong_answer_and_the_verifier_stops_it():
    app = result_at("cache")
    assert "The verifier would refuse it" in words(app)
    widget(app, "toggle", "Verify candidates").set_value(True).run()
    assert "another kind of question" in words(app)
    press(app, "True rewording")
    assert "served the answer to “What is the capital of Austria?”" in words(app)
    assert "Keeping 1.5% of the prompts" in words(result_at("cache?lab=Replay"))


def test_settings_are_scored_on_the_readers_own_questions():
    app = opened("rag?lab=Score&predict=false")
    eventually(lambda: app.run().main.file_uploader, seconds=240)  # once the handbook is indexed
    question = b"Question;Answer\nHow many operations does training take for each parameter?;six operations"
    app.main.file_uploader[0].set_value(("q.csv", question, "text/csv")).run()
    assert "1 uploaded question," in finished(app)
    assert re.search(r"your knobs\|.*100%", words(app))


def test_the_estimator_shows_its_working_and_refuses_what_cannot_fit():
    said = words(result_at("estimator?users=200000&gpu=abacus"))
    assert "200,000 users × 3 each" in said
    assert "Ignored a knob" in said

    app = result_at("estimator?model=llama-3.3-70b")
    assert "llama-3.3-70b does not fit as set" in words(app)
    press(app, "Use these knobs")
    assert app.session_state["address"]["gpus"] == ["4"]
    assert "does not fit" not in words(app)


def test_the_cluster_page_compares_designs_and_sets_a_challenge():
    said = words(result_at("cluster?scenario=Dead node"))
    assert "and under B 99%" in said
    assert "crashed" in said
    assert "turn the knobs in the sidebar" in words(result_at("cluster?lab=Challenges"))


def test_own_traffic_is_played_with_no_prediction_and_no_story_of_the_scenarios():
    app = opened("cluster")
    assert "Predict first" in words(app)
    upload(app, "mine.csv", b"time,input,output\n0,50,5\n1,60,5\n2,70,5")
    said = finished(app)
    assert "mine.csv is played in place" in said
    assert "3 requests from your trace" in said
    assert not re.search("Predict first|tenfold|during the spike", said)
    assert widget(app, "selectbox", "Model").value == "llama-3.3-70b"

    assert "Predict first" in press(app, "Remove")


def test_the_planner_names_the_target_that_binds():
    assert "The TPOT target binds" in words(result_at("planner?slo_tpot_ms=1"))
    assert "226.75" in words(result_at("planner?lab=DeepSeek's day"))


def test_kv_tiers_are_raced_on_the_readers_own_trace():
    app = opened("frontier?lab=KV tiers&predict=false")
    upload(app, "plain.csv", b"time,input,output\n0,10,10")
    assert "has no hash_ids" in finished(app)
    upload(app, "mine.csv", b"time,input,output,hash_ids\n0,1024,9,1 2\n60,1024,9,1 2")
    assert "Simulated, on your trace" in finished(app)
