"""Helpers shared by the tests."""

import os
import re
import shutil
import subprocess
import sys
import time

import psutil
import pytest

from workbench import Knobs

# With these off, no encoder has to load.
BARE = Knobs(screen_input=False, screen_output=False, cache=False, rag=False, model="small", max_tokens=8)


def require(present, reason):
    """Skip for want of a tool, except where every tool is meant to be there."""
    if not present:
        (pytest.fail if os.environ.get("WORKBENCH_REQUIRE_TOOLS") else pytest.skip)(reason)


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return value


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def labels(reply):
    return {name: ended.decision.label for name, ended in reply.trace.stages.items()}


def final_prompt(reply):
    return reply.trace.stages["assemble"].decision.evidence["Final prompt"].text


def save_tiny_llama(folder, tokenizer_folder, family="llama", seed=0, **overrides):
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    torch.manual_seed(seed)
    shape = {
        "vocab_size": 49152,
        "hidden_size": 64,
        "intermediate_size": 128,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "max_position_embeddings": 8192,
        "initializer_range": 0.3,
        "eos_token_id": 2,
    }
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(family, **shape | overrides))
    for weights in model.parameters():
        if weights.ndim == 1:  # biases and gains begin as 0 and 1, which would hide their absence
            weights.data += 0.3 * torch.randn_like(weights)
    model.save_pretrained(folder)
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copyfile(tokenizer_folder / name, folder / name)
    return folder


def pdf_with(*pages):
    """A writer holding a real PDF, with one line of text on each page."""
    from pypdf import PdfWriter
    from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

    def dictionary(**entries):
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in entries.items()})

    font = dictionary(
        Type=NameObject("/Font"), Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica")
    )
    writer = PdfWriter()
    for text in pages:
        page = writer.add_blank_page(612, 792)
        content = DecodedStreamObject()
        content.set_data(f"BT /F1 12 Tf 72 720 Td ({text}) Tj ET".encode())
        page[NameObject("/Resources")] = dictionary(Font=dictionary(F1=font))
        page.replace_contents(content)
    return writer


def on_disk(bench):
    """Read by another process: closing one of SQLite's files in this one would drop its locks on it."""
    cat = "import sys\nfor path in sys.argv[1:]: sys.stdout.buffer.write(open(path, 'rb').read())"
    return subprocess.check_output([sys.executable, "-c", cat, *bench.settings.home.glob("workbench.db*")])


def python_blocks(page):
    return re.findall(r"(?ms)^```python\n(.*?)^```", page.read_text("utf-8"))
