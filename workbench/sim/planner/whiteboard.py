"""A plan as it would be worked out on a whiteboard."""

from workbench.core.formatting import counted
from workbench.core.formatting import quantity as q
from workbench.sim.estimator.serving import sum_of
from workbench.sim.estimator.sheet import Sheet
from workbench.sim.planner.lengths import new_tokens, prompt_lengths
from workbench.sim.planner.plans import Plan, Pool
from workbench.sim.planner.steady import held_tokens, long_prefill_s, streams
from workbench.sim.roofline import NETWORK_BYTES_PER_S, Deployment


def working(plan: Plan) -> Sheet:
    sheet = Sheet()
    knobs = plan.knobs
    _decode(sheet, plan)
    first = plan.pools[0]
    long = prompt_lengths(knobs, first.replica.max_context).long
    formula = f"{knobs.input:,} tokens × {long / knobs.input:.4g}"
    sheet.add("long_prompt_tokens", "A long prompt, which one in ten exceeds", formula, long, "tokens")
    own_s = min(long_prefill_s(first.replica, knobs), first.steady.ttft_s)
    reading = (
        f"{q(own_s, 's')} to prefill a long prompt + {q(first.steady.ttft_s - own_s, 's')} behind other work"
    )
    if reader := plan.prefill:
        formula = (
            f"{q(reader.steady.rate * new_tokens(knobs), 'tokens')} per second ÷ {new_tokens(knobs):,} new "
            "tokens per prompt"
        )
        sheet.add("prefill_rate", "A prefill replica reads", formula, reader.steady.rate, "requests/s")
        _replicas(sheet, plan, reader, "prefill_replicas", "Prefill replicas")
        sent = reader.replica.transfer_bytes(long)
        ports = min(pool.replica.gpus for pool in plan.pools)
        formula = f"{q(sent, 'B')} ÷ ({counted(ports, 'port')} × {q(NETWORK_BYTES_PER_S, 'B')}/s)"
        sheet.add("transfer_s", "Sending a long prompt's KV cache", formula, plan.transfer_s, "s")
        formula = f"{reading} + {q(plan.transfer_s, 's')} to send + 2 steps × {q(plan.tpot_s, 's')}"
    else:
        formula = reading
    sheet.add("ttft_s", "TTFT, for nine requests in ten", formula, plan.ttft_s, "s")
    formula = " + ".join(f"{pool.replicas:,} × {pool.replica.gpus}" for pool in plan.pools)
    sheet.add("fleet_gpus", "Servers" if plan.server else "GPUs", formula, plan.gpus, counts_gpus=True)
    formula = f"{plan.gpus:,} × ${plan.dollars_per_gpu_hour:.2f}"
    sheet.add("dollars_per_hour", "Cost per hour", formula, plan.dollars_per_hour, "$")
    formula = (
        f"${plan.dollars_per_hour:,.2f} ÷ ({knobs.rate:g} × {knobs.output:,} tokens × 3,600 s) × 1 million"
    )
    sheet.add(
        "dollars_per_million_output_tokens",
        "Cost per million output tokens",
        formula,
        plan.dollars_per_million,
        "$",
    )
    return sheet


def _decode(sheet: Sheet, plan: Plan) -> None:
    knobs = plan.knobs
    pool = plan.decode
    replica = plan.decode.replica
    batch = plan.decode.steady.batch
    if isinstance(replica, Deployment):
        step_s = _step_on_gpus(sheet, plan, replica)
    else:
        step_s = replica.step_s(streams(replica, knobs, batch))
        fixed_s = replica.times.step
        formula = f"{q(fixed_s, 's')} + {counted(batch, 'stream')} × {q((step_s - fixed_s) / batch, 's')}"
        sheet.add("decode_step_s", "A decode step, as fitted", formula, step_s, "s")
    formula = q(step_s, "s")
    if not plan.prefill:
        formula += f" + {q(plan.tpot_s - step_s, 's')} lost to prompts"
    sheet.add("tpot_s", "TPOT", formula, plan.tpot_s, "s")
    formula = (
        f"{counted(batch, 'stream')} ÷ ({knobs.output:,} tokens × {q(plan.tpot_s, 's')}), by Little's law"
    )
    sheet.add("decode_rate", "A replica finishes", formula, pool.steady.rate, "requests/s")
    _replicas(sheet, plan, pool, "replicas", "Decode replicas" if plan.prefill else "Replicas")


def _step_on_gpus(sheet: Sheet, plan: Plan, replica: Deployment) -> float:
    knobs = plan.knobs
    batch = plan.decode.steady.batch
    formula = f"{q(replica.usable_bytes, 'B')} usable − {q(replica.weight_bytes, 'B')} of weights"
    sheet.add("kv_room_bytes", "A replica's room for KV", formula, replica.kv_room_bytes, "B")
    each = replica.request_bytes(held_tokens(replica, knobs))
    sheet.add(
        "kv_used_bytes", "Its batch holds", f"{counted(batch, 'request')} × {q(each, 'B')}", batch * each, "B"
    )
    step = replica.step_time(streams(replica, knobs, batch))
    sheet.add("decode_step_s", "A decode step", sum_of(step), step.total, "s")
    return step.total


def _replicas(sheet: Sheet, plan: Plan, pool: Pool, key: str, title: str) -> None:
    # More digits than usual, since the batch was chosen to make this come only just under a whole number.
    formula = f"⌈{plan.knobs.rate:g} ÷ ({pool.steady.rate:,.6g} × {plan.knobs.utilisation:.0%} used)⌉"
    sheet.add(key, title, formula, pool.replicas)
