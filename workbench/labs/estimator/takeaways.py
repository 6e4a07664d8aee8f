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
        f"{quantity(sheet['tokens_per_day'])} tokens a day peak at "
        f"{quantity(sheet['peak_requests_per_s'], 'requests/s')}, which needs "
        f"{counted(sheet['fleet_gpus'], 'GPU')} for {dollars(own)} a day. By API, at the price of "
        f"{price.stands_in_for}, they cost {dollars(api)}.",
        "Your own GPUs are bought for the peak and paid for busy or idle, before anyone is paid to run them. "
        "They win on steady, heavy traffic.",
        cheaper if clearly_differ(api, own) else NO_CLEAR_DIFFERENCE,
        basis="estimated",
    )


def about_serving(sheet: Sheet) -> Takeaway:
    parts = {
        "reading the weights": sheet["weights_read_s"],
        "reading the KV cache": sheet["kv_read_s"],
        "arithmetic": sheet["arithmetic_s"],
    }
    largest = max(parts, key=parts.__getitem__)
    step_s = sheet["decode_step_s"]
    times = ", ".join(f"{quantity(seconds, 's')} for {name}" for name, seconds in parts.items())
    return Takeaway(
        f"After {quantity(sheet['weight_bytes'], 'B')} of weights, the KV cache has room for "
        f"{counted(sheet['largest_batch'], 'request')}. At a batch of {sheet['batch']:,}, a step takes "
        f"{quantity(step_s, 's')}, so one stream gets {quantity(1 / step_s)} tokens/s. Its largest part is "
        f"{largest}: {times}.",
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
        f"Plain data parallelism puts {quantity(by_stage[0]['bytes_per_gpu'], 'B')} on every GPU, and "
        f"{lowest} fits.{takes}",
        "More GPUs buy an earlier date, not a smaller bill.",
        least,
        basis="estimated",
    )


def about_index(by_kind: Mapping[str, Sheet]) -> Takeaway:
    graph = by_kind["HNSW"]
    packed = by_kind["IVF-PQ"]
    return Takeaway(
        f"HNSW needs {quantity(graph['index_bytes'], 'B')} in {counted(graph['shards'], 'shard')}, and "
        f"IVF-PQ {quantity(packed['index_bytes'], 'B')} in {packed['shards']:,}, at a cost in recall.",
        "Shards are for memory, and replicas for traffic, since every search visits every shard.",
        graph["index_bytes"] / packed["index_bytes"],
        basis="estimated",
    )


def about_images(sheet: Sheet, gpus: Mapping[str, float]) -> Takeaway:
    return Takeaway(
        f"A full image takes {quantity(sheet['image_s'], 's')} of a GPU, so the peak needs "
        f"{counted(sheet['gpus'], 'GPU')}. Half the steps would need {gpus['Half the steps']:,}, and half "
        f"the side {gpus['Half the side']:,}.",
        "An image's cost is its pixels times its steps. Batching hardly lowers it, so save by drawing less.",
        sheet["image_s"],
        basis="estimated",
    )


def about_published(rows: Sequence[Published]) -> Takeaway:
    def met(kind: str) -> str:
        group = [row for row in rows if row.kind == kind]
        return f"{sum(row.within_target for row in group)} of {len(group)}"

    return Takeaway(
        f"For dense models, a roofline is within 25% of {met('one GPU')} published results on one GPU, and "
        f"within 40% of {met('several GPUs')} on several. For mixtures of experts and fp4, it is within 25% "
        f"of {met('experts or fp4')}.",
        "Use an estimate to choose a design, and a load test before buying.",
        basis="estimated",
    )
