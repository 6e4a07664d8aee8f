"""The engine and its peers, each as a function from requests to the seconds that it took.

Each runs in a process of its own, so imports are local and no two share a thread pool.
"""

import functools
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Work:
    folder: Path
    threads: int
    prompts: list[list[int]]
    answers: list[int]  # tokens to write for each
    arrivals: list[float]


@functools.cache
def _our_model(folder: Path, threads: int) -> Any:
    from workbench.engine.cores import limit_threads
    from workbench.engine.loading import load_model
    from workbench.settings import Settings

    limit_threads(settings := Settings(threads=threads))
    return load_model(folder, settings)


def ours(work: Work) -> float:
    from workbench.engine.harness import engine_for, fixed_length

    requests = list(map(fixed_length, work.prompts, work.answers))
    engine = engine_for(_our_model(work.folder, work.threads), requests)
    began = time.perf_counter()
    sent = 0
    while sent < len(requests) or engine.busy:
        while sent < len(requests) and work.arrivals[sent] <= time.perf_counter() - began:
            engine.add(sent, requests[sent])
            sent += 1
        engine.step()
    return time.perf_counter() - began


def our_bytes_a_step(work: Work) -> int:
    model = _our_model(work.folder, work.threads)
    unread = 1 - model.config.experts_per_token / (model.config.experts or 1)
    return int(model.weight_bytes - unread * model.expert_bytes)


@functools.cache
def _transformers_model(folder: Path, threads: int) -> Any:
    import torch
    import transformers

    from workbench.engine.kernels.linear import cpu_multiplies_bfloat16

    torch.set_num_threads(threads)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    dtype = torch.bfloat16 if cpu_multiplies_bfloat16() else torch.float32
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=dtype)


def transformers_generate(work: Work) -> float:
    import torch

    model = _transformers_model(work.folder, work.threads)
    count = work.answers[0]
    prompts = torch.tensor(work.prompts)
    began = time.perf_counter()
    output = model.generate(
        prompts,
        attention_mask=torch.ones_like(prompts),
        min_new_tokens=count,
        max_new_tokens=count,
        do_sample=False,
    )
    assert output.shape[1] == prompts.shape[1] + count
    return time.perf_counter() - began


def transformers_continuous(work: Work) -> float:
    """The manager behind `generate_batch`, which alone can take requests as they arrive."""
    from transformers import ContinuousBatchingConfig, GenerationConfig

    model = _transformers_model(work.folder, work.threads)
    paging = ContinuousBatchingConfig(page_size=32, num_blocks=512, max_batch_tokens=256)
    greedy = GenerationConfig(do_sample=False, eos_token_id=-1)
    with model.continuous_batching_context_manager(greedy, continuous_batching_config=paging) as manager:
        began = time.perf_counter()
        for prompt, answer, at in zip(work.prompts, work.answers, work.arrivals, strict=True):
            time.sleep(max(0, began + at - time.perf_counter()))
            manager.add_request(prompt, max_new_tokens=answer)
        written = sum(len(manager.get_result(timeout=600).generated_tokens) for _ in work.prompts)
        assert written == sum(work.answers)
        return time.perf_counter() - began


@functools.cache
def _llama_cpp_model(path: Path) -> Any:
    import llama_cpp

    llama_cpp._logger.set_verbose(False)
    llama_cpp.llama_backend_init()
    return llama_cpp.llama_model_load_from_file(bytes(path), llama_cpp.llama_model_default_params())


def llama_cpp_batch(path: Path, work: Work) -> float:
    """Through its C API, with every sequence in one batch, as its own batched benchmark does."""
    import llama_cpp as llama

    model = _llama_cpp_model(path)
    count = len(work.prompts)
    length = len(work.prompts[0])
    options = llama.llama_context_default_params()
    options.n_ctx = 256 * count
    options.n_batch = length * count
    options.n_seq_max = count
    options.n_threads = options.n_threads_batch = work.threads
    options.flash_attn_type = llama.LLAMA_FLASH_ATTN_TYPE_ENABLED  # the faster choice on a CPU too
    context = llama.llama_init_from_model(model, options)
    batch = llama.llama_batch_init(length * count, 0, 1)
    vocabulary = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(model))

    began = time.perf_counter()
    unread = work.prompts
    position = 0
    for _ in range(work.answers[0]):
        width = len(unread[0])
        batch.n_tokens = count * width
        for row in range(batch.n_tokens):
            sequence, offset = divmod(row, width)
            batch.token[row] = unread[sequence][offset]
            batch.pos[row] = position + offset
            batch.n_seq_id[row] = 1
            batch.seq_id[row][0] = sequence
            batch.logits[row] = offset == width - 1
        assert llama.llama_decode(context, batch) == 0
        logits = np.ctypeslib.as_array(llama.llama_get_logits(context), (count, vocabulary))
        unread = logits.argmax(axis=1)[:, None].tolist()
        position = position + width
    seconds = time.perf_counter() - began
    llama.llama_batch_free(batch)
    llama.llama_free(context)
    return seconds
