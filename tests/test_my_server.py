"""Reading load tests, fitting step times to them, and using the fit in the simulator and the planner."""

import json
import os
import shutil
import subprocess
import sys
import uuid
from dataclasses import replace
from urllib.parse import urlencode

import pytest
from apptest import finished, opened, pages_in_process, press, widget, words
from browser import serving
from load_tests import CPU, GPU, guidellm, saved, serve, sweep, vllm
from support import require

from workbench.core.errors import InvalidInput
from workbench.core.notices import collecting
from workbench.core.resources import DATA, ROOT
from workbench.engine.work import Work
from workbench.sim.cluster.knobs import ClusterKnobs
from workbench.sim.cluster.simulation import simulate
from workbench.sim.cluster.workloads import Arrival
from workbench.sim.hardware import current_hardware
from workbench.sim.my_server import MY_SERVER, check_server, fit_server, readers
from workbench.sim.my_server.readers import read_loads
from workbench.sim.planner import PlannerKnobs, confirm, plan_deployment, working

GUIDELLMS_MEANS = ("time_to_first_token_ms", "inter_token_latency_ms", "prompt_token_count")
HARDWARE = current_hardware(DATA)
TRAFFIC = ClusterKnobs(gpu=MY_SERVER, replicas=1, rate=4, minutes=1, input=800, output=60)
ALONE = PlannerKnobs(rate=60, input=800, output=60, gpu_types=[MY_SERVER])
DEMAND = ALONE.replace(model="llama-3.1-8b", gpu_types=["h100-80gb", MY_SERVER])


@pytest.fixture(scope="module")
def loads():
    return sweep()


@pytest.fixture(scope="module")
def results(loads, tmp_path_factory):
    return saved(tmp_path_factory.mktemp("load test") / "results.json", *map(vllm, loads))


@pytest.fixture(scope="module")
def server(results):
    return fit_server(results)


def worst(comparisons):
    return max(abs(error) for one in comparisons for error in one.errors.values())


def read(document):
    return read_loads("results.json", json.dumps(document).encode())


# Fitting.


@pytest.mark.parametrize("work", [Work.decode(1, 500), Work.decode(32, 1000), Work.prefill(1, 1000)])
def test_known_step_times_and_limits_are_recovered(server, work):
    assert server.step_s(work) == pytest.approx(GPU.step_s(work), rel=0.03)
    assert server.times.request == pytest.approx(GPU.times.request, rel=0.15)
    assert (server.slots, server.token_budget, server.notes) == (32, 2048, ())


@pytest.mark.parametrize(("detailed", "within"), [(True, 0.05), (False, 0.2)])
def test_loads_that_the_fit_did_not_see_are_predicted(loads, tmp_path, detailed, within):
    server = fit_server(saved(tmp_path / "fit.json", *(vllm(load, detailed) for load in loads)))
    unseen = [
        serve(GPU, 60, 1100, 100, concurrency=8),
        serve(GPU, 150, 500, 150, rate=10),
        serve(GPU, 200, 600, 40, concurrency=80),
    ]
    assert worst(check_server(server, saved(tmp_path / "unseen.json", guidellm(*unseen)))) < within
    assert any("--save-detailed" in note for note in server.notes) != detailed


def test_a_cpu_server_with_few_slots_is_fitted_from_short_loads(tmp_path):
    loads = [serve(CPU, 16, 140, 22, concurrency=at_once, spread=0.9) for at_once in (1, 2, 4, 8)]
    server = fit_server(saved(tmp_path / "fit.json", guidellm(*loads)))
    unseen = guidellm(serve(CPU, 20, 260, 14, concurrency=6), serve(CPU, 22, 100, 18, rate=0.75))
    assert server.slots == 4
    assert worst(check_server(server, saved(tmp_path / "unseen.json", unseen))) < 0.08


def test_a_small_token_budget_is_not_mistaken_for_the_limit_on_slots(tmp_path):
    large = replace(GPU, slots=256, token_budget=8192)
    loads = [
        serve(large, 20 + 4 * at_once, 1000, 100, concurrency=at_once, spread=0.8)
        for at_once in (1, 8, 64, 512)
    ]
    server = fit_server(saved(tmp_path / "fit.json", *map(vllm, loads)))
    assert (server.slots, server.token_budget) == (256, 8192)


def test_a_server_that_is_not_linear_is_still_predicted(tmp_path):
    h100 = ClusterKnobs().deployment(HARDWARE).step_s
    server = fit_server(saved(tmp_path / "fit.json", *map(vllm, sweep(step_s=h100))))
    unseen = [
        serve(GPU, 60, 1100, 100, concurrency=8, step_s=h100),
        serve(GPU, 150, 500, 150, rate=10, step_s=h100),
    ]
    assert worst(check_server(server, saved(tmp_path / "unseen.json", *map(vllm, unseen)))) < 0.15


def test_the_error_is_of_loads_that_were_left_out(loads, tmp_path):
    slow = serve(GPU, 60, 800, 60, concurrency=9, step_s=lambda work: 2 * GPU.step_s(work))
    server = fit_server(saved(tmp_path / "fit.json", *map(vllm, [*loads, slow])))
    assert server.held_out
    assert server.comparisons[-1].errors["tpot_s"] == pytest.approx(-0.5, abs=0.03)


def test_one_load_is_said_to_flatter_its_fit_and_to_leave_the_slots_unknown(tmp_path):
    results = saved(tmp_path / "fit.json", vllm(serve(GPU, 100, 800, 100, rate=8)))
    assert "flatters" in str(fit_server(results))
    assert "No load was seen to fill" in str(fit_server(results))
    told = fit_server(results, slots=32)
    assert "No load was seen to fill" not in str(told)
    assert "32 requests share a step" in told.outside(800, 100, 32)[0]


def test_equal_lengths_are_said_to_leave_the_cost_of_context_unknown(tmp_path):
    server = fit_server(saved(tmp_path / "fit.json", *map(vllm, sweep(spread=0))))
    assert "too alike in length" in str(server)
    assert min(server.times) >= 0


@pytest.mark.parametrize(
    ("documents", "options", "said"),
    [
        (lambda: [vllm(serve(GPU, 10, 800, 60, concurrency=4))], {}, "only 10 answered"),
        (lambda: [vllm(serve(GPU, 30, 800, 60, concurrency=1))], {}, "one at a time"),
        (lambda: [vllm(serve(GPU, 60, 800, 60, concurrency=8), detailed=False)], {}, "too alike"),
        (lambda: [vllm(one) | {"model_id": f"m{one.concurrency}"} for one in sweep()], {}, "one model"),
        (lambda: map(vllm, sweep()), {"slots": 4}, "cannot have 4 slots"),
        (lambda: map(vllm, sweep()), {"slots": 0}, "slots must be a whole number"),
        (lambda: map(vllm, sweep()), {"dollars_per_hour": float("nan")}, "price must be above 0"),
    ],
)
def test_what_cannot_be_fitted_is_refused(tmp_path, documents, options, said):
    with pytest.raises(InvalidInput, match=said):
        fit_server(saved(tmp_path / "fit.json", *documents()), **options)


# Reading.


def test_every_layout_gives_the_same_fit(loads, server, tmp_path):
    folder = tmp_path / "runs"
    folder.mkdir()
    files = [saved(folder / f"{number}.json", vllm(load)) for number, load in enumerate(loads)]
    windows = tmp_path / "windows.json"
    windows.write_text(json.dumps([*map(vllm, loads)], indent=2), encoding="utf-16")
    reports = [saved(tmp_path / f"{old}.json", guidellm(*loads, old=old)) for old in (True, False)]
    for results in (folder, files, windows, *reports):
        assert fit_server(results).times == pytest.approx(server.times, rel=0.01)


def test_a_file_given_twice_counts_once(results, server):
    with collecting() as notices:
        assert fit_server([results, results]) == server
    assert "counts once" in notices[0]


def test_failed_requests_are_left_out_with_a_notice(loads):
    result = vllm(loads[2])
    failure = {
        "input_lens": 800,
        "output_lens": 0,
        "start_times": 5001,
        "ttfts": 0,
        "itls": [],
        "errors": "500",
    }
    failing = result | {key: [*result[key], value] for key, value in failure.items()} | {"failed": 1}
    with collecting() as notices:
        kept = read([failing, result | {"failed": 30}])
    assert [load.requests for load in kept] == [read(result)[0].requests]
    assert "left out 1 request that failed" in notices[0]
    assert "30 of its 98 requests failed" in notices[1]


def test_an_answer_without_timings_is_left_out_with_a_notice(loads):
    report = guidellm(loads[1])
    report["benchmarks"][0]["requests"]["successful"][0]["info"]["timings"]["request_start"] = None
    with collecting() as notices:
        (load,) = read(report)
    assert len(load.requests) == len(loads[1].requests) - 1
    assert "left out 1 answer" in notices[0]


def test_answers_cut_short_and_cached_prompts_are_read(loads):
    report = guidellm(loads[1])
    requests = report["benchmarks"][0]["requests"]
    requests["successful"][0]["cached_tokens"] = 300
    queued = {"prompt_tokens": None, "output_tokens": None, "info": {"timings": {"request_start": 1.8e9}}}
    requests["incomplete"] = [requests["successful"].pop() | {"prompt_tokens": None}, queued]
    (load,) = read(report)
    assert [one.output for one in load.requests] == [one.output for one in loads[1].requests]
    assert load.requests[0].cached == 300


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (b"", "holds no results"),
        (b"Run Info,Run Info\nRun ID,Duration\n", "CSV, HTML.*kind=json"),
        (b"metadata:\n  version: 2\n", "YAML are not read"),
        (b"\x89PNG\r\n\x1a\n\xff", "is not JSON"),
        (b'{"completed": 5, "mean', "cut short"),
        (b"[" * 100_000, "is not JSON"),
        (b'{"hidden_size": 4096}', "not the result of a load test"),
        (b'{"completed": 0, "failed": 9}', "none of its requests was answered"),
        (b'{"completed": 30}', "lacks the field 'request_rate'"),
        (b'{"completed": NaN}', "wrong kind"),
        (b'{"completed": 30, "total_input_tokens": 90}', "embeddings"),
        (b'{"completed": 9000000}', "the limit is 50,000"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_file_is_refused_with_its_cause(data, said):
    with pytest.raises(InvalidInput, match=said):
        read_loads("results.json", data)


def test_answers_that_were_not_streamed_are_refused(loads):
    with pytest.raises(InvalidInput, match="not streamed"):
        read(vllm(loads[0]) | {"itls": [[]] * len(loads[0].requests)})


def test_a_file_over_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(readers, "MAX_RESULT_BYTES", 2**20)
    with pytest.raises(InvalidInput, match="over the limit of 1 MB"):
        read_loads("results.json", b" " * 2**21)


def test_real_guidellm_against_real_llama_cpp_is_read_as_guidellm_reads_it(small_folder, tmp_path):
    require(
        llama := os.environ.get("LLAMA_SERVER") or shutil.which("llama-server"), "no llama-server on PATH"
    )
    require(tester := os.environ.get("GUIDELLM") or shutil.which("guidellm"), "no guidellm on PATH")
    model = tmp_path / "small.gguf"
    subprocess.run(
        [sys.executable, ROOT / "scripts" / "export_gguf.py", small_folder, model, "Q8_0"], check=True
    )
    command = [llama, "-m", model, "-t", "1", "-c", "1024", "--parallel", "2", "--log-disable"]
    with serving([*command, "--host", "127.0.0.1", "--port"], tmp_path, health="/health") as (url, _):
        options = {
            "backend": f"kind=openai_http,target={url}",
            "tokenizer": f"kind=hf_auto,model={small_folder}",
            "profile": "kind=concurrent",
            "constraint": "kind=max_requests,count=12",
            "data": "kind=synthetic_text,prompt_tokens=30,prompt_tokens_stdev=15,output_tokens=10",
            "output": "kind=json,path=results.json",
        }
        arguments = [*(f"--{k}={v}" for k, v in options.items()), "--override", "profile.streams", "1,4"]
        one_worker = os.environ | {"GUIDELLM__MAX_WORKER_PROCESSES": "1"}
        subprocess.run(
            [tester, "run", "--disable-console", *arguments], check=True, cwd=tmp_path, env=one_worker
        )

    data = (tmp_path / "results.json").read_bytes()
    loads = read_loads("results.json", data)
    assert [load.concurrency for load in loads] == [1, 4]
    for load, theirs in zip(loads, json.loads(data)["benchmarks"], strict=True):
        means = {name: theirs["metrics"][name]["successful"]["mean"] for name in GUIDELLMS_MEANS}
        assert 1000 * load.measured.ttft_s == pytest.approx(means["time_to_first_token_ms"], rel=0.01)
        assert 1000 * load.measured.tpot_s == pytest.approx(means["inter_token_latency_ms"], rel=0.01)
        assert sum(one.input for one in load.requests) == round(
            len(load.requests) * means["prompt_token_count"]
        )
    assert fit_server(tmp_path / "results.json").model == "small.gguf"


# In the simulator and the planner.


def test_the_simulator_runs_the_server_with_its_own_slots_delay_and_price(server):
    truth = serve(GPU, 300, 800, 60, rate=25).requests
    traffic = [Arrival(one.sent, one.input, one.output) for one in truth]
    run = simulate(ClusterKnobs(replicas=1), traffic, HARDWARE, server.priced(3.6))
    real_s = sum(one.tokens[0] - one.sent for one in truth)
    assert sum(visit.ttft_s for visit in run.visits) == pytest.approx(real_s, rel=0.1)
    assert max(view.running for moment in run.moments for view in moment.replicas) == 32
    assert run.dollars_an_hour == pytest.approx(3.6)


def test_knobs_that_mean_nothing_for_a_measured_server_are_named(server):
    with collecting() as notices:
        simulate(TRAFFIC, None, HARDWARE, server)
    assert notices == []
    with collecting() as notices:
        simulate(
            TRAFFIC.replace(precision="fp8", gpus=2, max_batch_size=8, input=9_000), None, HARDWARE, server
        )
    for said in ("precision", "gpus", "max_batch_size", "outside what was measured"):
        assert said in " ".join(notices)


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"small_replicas": 1}, "only the model"),
        ({"prefill_replicas": 1}, "KV cache"),
        ({"dram_gb": 64}, "KV cache"),
    ],
)
def test_designs_that_need_more_than_a_load_test_shows_are_refused(server, changes, said):
    with pytest.raises(InvalidInput, match=said):
        simulate(TRAFFIC.replace(**changes), None, HARDWARE, server)


def test_my_server_without_results_says_how_to_give_them():
    with pytest.raises(InvalidInput, match="no results for my server"):
        simulate(TRAFFIC, None, HARDWARE)
    with pytest.raises(InvalidInput, match="no results for my server"):
        plan_deployment(DEMAND, HARDWARE)


def test_the_price_decides_between_my_server_and_the_h100(server):
    cheap = plan_deployment(DEMAND, HARDWARE, server.priced(0.1))
    dear = plan_deployment(DEMAND, HARDWARE, server.priced(50))
    assert (cheap.best.gpu, dear.best.gpu) == (MY_SERVER, "h100-80gb")
    assert working(cheap.best)["dollars_per_hour"] == pytest.approx(0.1 * cheap.best.decode.replicas)
    assert "my server meets the targets" in dear.about_my_server[0]
    assert "org/model" in dear.about_my_server[1]


@pytest.mark.parametrize("slots", [2, 4, 32])
@pytest.mark.parametrize("rate", [5, 60])
def test_a_plan_for_my_server_is_confirmed(server, slots, rate):
    knobs = ALONE.replace(rate=rate, slo_ttft_s=0.8)
    assert confirm(plan_deployment(knobs, HARDWARE, replace(server, slots=slots)).best).confirmed


def test_a_target_that_my_server_cannot_meet_is_explained(server):
    search = plan_deployment(ALONE.replace(slo_tpot_ms=3), HARDWARE, server)
    assert "No plan for my server" in search.problem


def test_the_commands_take_a_server(results, tmp_path):
    def command(*arguments):
        options = ["--server", results, "--server-price", "0.25", "--json"]
        home = os.environ | {"WORKBENCH_HOME": str(tmp_path)}
        run = [sys.executable, "-m", "workbench", *arguments, *options]
        return json.loads(subprocess.run(run, check=True, capture_output=True, env=home).stdout)

    simulated = command("simulate", "--replicas", "2", "--knob", "minutes=1", "--knob", "input=800")
    assert simulated["dollars"] == pytest.approx(2 * 0.25 * simulated["simulated_s"] / 3600)
    assert simulated["my_server"]["slots"] == 32
    planned = command("plan", "--gpu", MY_SERVER, "--input", "800", "--output", "60")
    assert planned["gpu"] == MY_SERVER
    assert planned["my_server"]["errors"] == simulated["my_server"]["errors"]


def test_an_upload_and_its_price_reach_both_pages_for_their_visitor_alone(results, tmp_path):
    plan = (
        "planner?predict=false&model=llama-3.1-8b&input=800&output=60&gpu_types=h100-80gb&gpu_types=my server"
    )
    visitor = uuid.uuid4().hex
    with pages_in_process(WORKBENCH_HOME=tmp_path, HF_HUB_CACHE=tmp_path, HF_HUB_OFFLINE=1):
        app = opened(plan, visitor)
        files = [("results.json", results.read_bytes(), "text/plain"), ("report.csv", b"a,b", "text/csv")]
        widget(app, "file_uploader", "The JSON results").set_value(files).run()
        assert "report.csv is not JSON" in words(app)
        widget(app, "number_input", "Assumed price").set_value(0.25).run()

        reloaded = words(opened(plan, visitor))
        assert "my server meets the targets" in reloaded
        assert "each predicted from the others" in reloaded
        link = f"planner?predict=false&{urlencode(app.query_params, doseq=True)}"
        assert "not the link's server" not in words(opened(link, visitor))
        assert "figures below are of llama-3.1-8b on h100-80gb" in words(opened(link))
        # Where no knob names it, only the fit's mark says that the sender had a server.
        assert "not the link's server" in words(opened(link.replace("&gpu_types=my+server", "")))

        alone = words(opened(link.replace("&gpu_types=h100-80gb", "")))
        assert "on the preset GPUs" in alone and "has no effect" not in alone

        theirs = words(opened("cluster?predict=false&minutes=1&vary=GPU&b_gpu=my server"))
        assert "not the link's server" in theirs and "on a100-80gb in B" in theirs
        assert "Ignored a knob" not in theirs

        cluster = opened("cluster?predict=false", visitor)
        press(cluster, "Put my server in design B")
        assert "B runs org/model on my server, at an assumed $0.25 per hour" in finished(cluster)
