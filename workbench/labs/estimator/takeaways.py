"""What an estimate shows."""

from collections.abc import Mapping, Sequence

from workbench.core.formatting import counted, dollars, quantity
from workbench.core.takeaway import NO_CLEAR_DIFFERENCE, Takeaway, clearly_differ
from workbench.gateway.prices import Price
from workbench.sim.estimator.published import Published
from workbench.sim.estimator.sheet import Sheet


def about_fleet(sheet: Sheet, price: Price) -> Takeaway:
    api = sheet["api_dollars_per_day"]
    own = sheet["self_hosted_dollars_per_day"]
    cheaper = "the API" if api < own else "your own GPUs"
    return Takeaway(
        f"Your own GPUs cost {dollars(own)} per day, and the API {dollars(api)}, at the price of "
        f"{price.stands_in_for}. The product uses {quantity(sheet['tokens_per_day'])} tokens per day. Its "
        f"peak of {quantity(sheet['peak_requests_per_s'], 'requests/s')} needs "
        f"{counted(sheet['fleet_gpus'], 'GPU')}.",
        "Your own GPUs are sized for the peak, and cost the same busy or idle. They win on steady, heavy "
        "traffic, and only if the saving also pays for the people who run them.",
        cheaper if clearly_differ(api, own) else NO_CLEAR_DIFFERENCE,
        basis="estimated",
    )


def parts_of_a_step(sheet: Sheet) -> dict[str, float]:
    unpacking = {"unpacking the weights": sheet["unpacking_s"]} if "unpacking_s" in sheet.lines else {}
    return {
        "reading the weights": sheet["weights_read_s"],
        **unpacking,
        "reading the KV cache": sheet["kv_read_s"],
        "arithmetic": sheet["arithmetic_s"],
    }


def about_serving(sheet: Sheet) -> Takeaway:
    parts = parts_of_a_step(sheet)
    largest = max(parts, key=parts.__getitem__)
    step_s = sheet["decode_step_s"]
    times = ", ".join(f"{quantity(seconds, 's')} for {name}" for name, seconds in parts.items())
    return Takeaway(
        f"The largest part of a step is {largest}: {times}. At a batch of {sheet['batch']:,}, a step takes "
        f"{quantity(step_s, 's')}, so each user gets {quantity(1 / step_s)} tokens/s. After "
        f"{quantity(sheet['weight_bytes'], 'B')} of weights, the KV cache has room for "
        f"{counted(sheet['largest_batch'], 'request')}.",
        "A batch shares one reading of the weights, but each request reads its own KV cache. So batching "
        "pays well at short contexts, and little at long ones.",
        largest,
        basis="estimated",
    )


def about_training(by_stage: Sequence[Sheet], chosen: Sheet) -> Takeaway:
    least = next((f"stage {stage}" for stage, sheet in enumerate(by_stage) if not sheet.problem), None)
    lowest = f"ZeRO {least} is the lowest that" if least else "no ZeRO stage"
    takes = "" if chosen.problem else f" Training takes {quantity(chosen['gpu_hours'], 'GPU-hours')}."
    return Takeaway(
        f"With nothing split, training puts {quantity(by_stage[0]['bytes_per_gpu'], 'B')} on every GPU, and "
        f"{lowest} fits.{takes}",
        "Training needs about eight times the memory of the 16-bit weights, so it is split among the GPUs. "
        "More GPUs finish sooner, but the total cost stays the same.",
        least,
        basis="estimated",
    )


def about_index(by_kind: Mapping[str, Sheet]) -> Takeaway:
    graph = by_kind["HNSW"]
    packed = by_kind["IVF-PQ"]
    smaller = graph["index_bytes"] / packed["index_bytes"]
    return Takeaway(
        f"IVF-PQ is {smaller:.0f} times smaller, though it misses some of the true neighbours. HNSW needs "
        f"{quantity(graph['index_bytes'], 'B')} in {counted(graph['shards'], 'shard')}, and IVF-PQ "
        f"{quantity(packed['index_bytes'], 'B')} in {packed['shards']:,}. A shard is one machine's part of "
        "the index.",
        "Add shards when the index outgrows a machine's memory. Add replicas of each shard for more "
        "traffic, since every search visits every shard.",
        smaller,
        basis="estimated",
    )


def about_images(sheet: Sheet, gpus: Mapping[str, float]) -> Takeaway:
    return Takeaway(
        f"A full image takes {quantity(sheet['image_s'], 's')} of a GPU, so the peak needs "
        f"{counted(sheet['gpus'], 'GPU')}. Half the steps would need {gpus['Half the steps']:,}, and half "
        f"the side {gpus['Half the side']:,}.",
        "An image's cost grows with its pixels and its steps. One image already keeps a GPU busy, so "
        "batching hardly helps: save with fewer steps or a smaller image.",
        sheet["image_s"],
        basis="estimated",
    )


def about_published(rows: Sequence[Published]) -> Takeaway:
    def met(kind: str) -> str:
        group = [row for row in rows if row.kind == kind]
        return f"{sum(row.within_target for row in group)} of {len(group)}"

    return Takeaway(
        f"For dense models, the estimate is within 25% of {met('one GPU')} published results on one GPU, and "
        f"within 40% of {met('several GPUs')} on several. For mixtures of experts and fp4, it is within 25% "
        f"of {met('experts or fp4')}.",
        "Use an estimate to choose a design, and a load test before buying.",
        basis="estimated",
    )
