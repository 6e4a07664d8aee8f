"""The compiled kernels, the encoders that run on them, and the spare core."""

import ctypes

import numpy as np
import pytest
import torch
from kernel_check import check_all, check_matmul
from llvmlite import binding as llvm
from support import require

from workbench.engine.cores import SpareCore
from workbench.engine.kernels.jit import matmul
from workbench.engine.kernels.jit.compiler import Compiler
from workbench.engine.kernels.jit.cpus import CPUS, usable_cpus
from workbench.engine.kernels.native import compiler_for_this_cpu, integer_linear
from workbench.engine.kernels.quantise import quantise
from workbench.settings import Settings

HERE = usable_cpus(torch.cpu.get_capabilities())


@pytest.fixture
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


@pytest.fixture
def compiler(tmp_path):
    require(HERE, "this CPU has no kernels of ours")
    return compiler_for_this_cpu(tmp_path)


@pytest.mark.parametrize("cpu", HERE, ids=lambda cpu: cpu.name)
def test_every_kernel_gives_numpys_result_on_torchs_threads(cpu, tmp_path, two_threads):
    check_all(Compiler(cpu, ctypes.CDLL(torch._C.__file__), tmp_path))


@pytest.mark.parametrize(
    ("cpu", "instruction"), zip(CPUS, ("vpdpbusd", "{vex}\tvpdpbusd", "vpmaddubsw", "sdot"), strict=True)
)
def test_each_cpu_gets_its_own_instruction(cpu, instruction, tmp_path):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    triple = "arm64-apple-macosx" if cpu.name == "NEON" else "x86_64-pc-windows-msvc"
    machine = llvm.Target.from_triple(triple).create_target_machine(features=cpu.features)
    module = Compiler(cpu, None, tmp_path).module(matmul.matmul, {"cpu": cpu, "bits": 8})
    assert instruction in machine.emit_assembly(llvm.parse_assembly(str(module)))


def test_a_damaged_kernel_is_compiled_again(compiler, tmp_path):
    check_matmul(compiler, 8)
    for path in (paths := list(tmp_path.iterdir())):
        path.write_bytes(path.read_bytes()[:200])
    check_matmul(Compiler(compiler.cpu, None, tmp_path), 8)
    assert paths


@pytest.mark.parametrize("bits", [8, 4])
def test_weights_of_any_height_are_packed_as_the_kernel_reads_them(compiler, bits):
    torch.manual_seed(0)
    weight = torch.randn(77, 192)
    bias = torch.randn(77)
    x = torch.randn(19, 192)

    def rounded(values, bits):
        levels, scales = quantise(values, bits)
        return (levels * scales[..., None]).flatten(1)

    expected = rounded(x, 8) @ rounded(weight, bits).T + bias
    torch.testing.assert_close(
        integer_linear(compiler, weight, bits, bias).multiply(x), expected, atol=2e-3, rtol=1e-4
    )


def test_the_quantised_encoders_agree_with_their_libraries(models):
    from sentence_transformers import CrossEncoder, SentenceTransformer

    texts = ["Hi", "", "A decode step reads every weight once. " * 12, "How do I reset my password?"]
    exact = SentenceTransformer(str(models.embedder.ready().folder)).encode(texts)
    assert (models.embedder.embed(texts) * exact).sum(axis=1).min() > 0.995
    exact = CrossEncoder(str(models.reranker.ready().folder)).predict(
        [("What does decoding read?", t) for t in texts]
    )
    np.testing.assert_allclose(models.reranker.relevance("What does decoding read?", texts), exact, atol=0.2)


@pytest.mark.parametrize(("cores_got", "threads"), [(1.9, [2, 2, 2, 2]), (1.2, [2, 2, 1, 2])])
def test_the_spare_core_is_given_back_when_another_process_takes_it(
    monkeypatch, two_threads, cores_got, threads
):
    monkeypatch.setattr("workbench.engine.cores.usable_cores", lambda: 2)
    now = 0
    seen = []
    core = SpareCore(Settings(threads=None), lambda: now, lambda: now * cores_got)
    for now in (0, 0.2, 0.4, 0.8):  # noqa: B007
        core.check()
        seen.append(torch.get_num_threads())
    core.give_back()
    assert seen == threads and torch.get_num_threads() == 1
