"""Turn a kernel into machine code for this CPU, keep it for next time, and run it on OpenMP's threads."""

import contextlib
import ctypes
import functools
import hashlib
import inspect
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

import llvmlite
from llvmlite import binding as llvm
from llvmlite import ir

from workbench.engine.kernels.jit.cpus import Cpu
from workbench.engine.kernels.jit.language import I32, I64, POINTER, VOID, Code, Kernel

# GCC's OpenMP, which torch uses on Linux, and then LLVM's and Intel's, on macOS and Windows.
_GCC_FORK = "GOMP_parallel"
_LLVM_FORK = "__kmpc_fork_call"
_FORKS = (_GCC_FORK, _LLVM_FORK)
_compiling = threading.Lock()


class Compiler:
    """With no `openmp`, kernels run on one thread. A pool of our own would fight torch's for the cores."""

    def __init__(self, cpu: Cpu, openmp: ctypes.CDLL | None, folder: Path) -> None:
        self.cpu = cpu
        self._folder = folder
        self.fork = next((name for name in _FORKS if hasattr(openmp, name)), "")
        self.kernel = functools.cache(self._kernel)
        llvm.check_jit_execution()
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        if self.fork:
            llvm.add_symbol(self.fork, ctypes.cast(getattr(openmp, self.fork), ctypes.c_void_p).value)

    def _kernel(self, write: Callable[..., None], **constants: Any) -> Callable[..., None]:
        """A function of the number of threads, then the kernel's arguments. An array is its address."""
        with _compiling:
            machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
                features=self.cpu.features, jit=True
            )
            path = self._folder / f"{write.__name__}-{self._digest(machine, constants)}.o"
            machine_code = _stored(path)
            if not machine_code:
                machine_code = _optimised(self.module(write, constants), machine)
                _store(path, machine_code)

            # LLVM loads an object file only into an engine, and makes an engine only from a module.
            empty = llvm.parse_assembly("")
            empty.triple = machine.triple
            engine = llvm.create_mcjit_compiler(empty, machine)
            engine.add_object_file(llvm.ObjectFileRef.from_data(machine_code))
            engine.finalize_object()
            argument_types = [ctypes.c_int64] * (1 + len(_arguments_of(write)))
            signature = ctypes.CFUNCTYPE(None, *argument_types)
            launch = signature(engine.get_function_address("launch"))
        launch.engine = engine  # type: ignore[attr-defined]  # which owns the code
        return launch

    def _digest(self, machine: Any, constants: dict[str, Any]) -> str:
        shape = {name: value.name if isinstance(value, Cpu) else value for name, value in constants.items()}
        recipe = repr((llvmlite.__version__, machine.triple, self.cpu.features, self.fork, shape)).encode()
        sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
        return hashlib.sha256(recipe + sources).hexdigest()[:20]

    def module(self, write: Callable[..., None], constants: dict[str, Any]) -> Any:
        """The kernel in LLVM's own language. Print it to see what was written."""
        kinds = _arguments_of(write)
        module = ir.Module()

        # The body is what each thread runs. LLVM's OpenMP passes it two thread ids before our argument.
        ids = [POINTER, POINTER] if self.fork == _LLVM_FORK else []
        body = ir.Function(module, ir.FunctionType(VOID, [*ids, POINTER]), "body")
        body.linkage = "internal"
        kernel = Kernel(body)
        write(kernel, *(kernel.argument(number, kind) for number, kind in enumerate(kinds)), **constants)
        kernel.builder.ret_void()

        # The launcher puts its arguments in one record, and calls the body on one thread or on all.
        launch = ir.Function(module, ir.FunctionType(VOID, [I64] * (1 + len(kinds))), "launch")
        code = Code(launch)
        record = code.variables(2 + len(kinds), I64)
        builder = code.builder
        for at, argument in enumerate(launch.args, start=1):
            builder.store(argument, record.after(at).address.ir)
        # Slot 1 is the number of threads. Slot 0 starts at zero, so with no OpenMP the test always holds.
        is_alone = record[1] < 2 if self.fork else record[0] < 1
        with builder.if_else(is_alone.ir) as (alone, together):
            with alone:
                builder.call(body, [*(POINTER(None) for _ in ids), record.address.ir])
            with together:
                self._call_on_every_thread(code, body, record.address.ir)
        builder.ret_void()
        return module

    def _call_on_every_thread(self, code: Code, body: Any, record: Any) -> None:
        module = code.builder.module
        if self.fork == _GCC_FORK:
            fork = ir.Function(module, ir.FunctionType(VOID, [POINTER, POINTER, I32, I32]), self.fork)
            code.builder.call(fork, [body, record, I32(0), I32(0)])
        elif self.fork:
            fork = ir.Function(
                module, ir.FunctionType(VOID, [POINTER, I32, POINTER], var_arg=True), self.fork
            )
            source_location = code.variables(3, I64)  # blank
            code.builder.call(fork, [source_location.address.ir, I32(1), body, record])


def _arguments_of(write: Callable[..., None]) -> list[Any]:
    """What each array holds, or None for a count. Keyword arguments are known when compiling."""
    parameters = list(inspect.signature(write).parameters.values())[1:]
    return [(*get_args(p.annotation), None, None)[1] for p in parameters if p.kind != p.KEYWORD_ONLY]


def _optimised(module: Any, machine: Any) -> bytes:
    """The kernels are vectorised and unrolled by hand, so LLVM is left to tidy up and to assign registers."""
    module.triple = machine.triple
    module.data_layout = str(machine.target_data)
    parsed = llvm.parse_assembly(str(module))
    parsed.verify()
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_unrolling = False
    options.loop_vectorization = False
    options.slp_vectorization = False
    passes = llvm.create_pass_builder(machine, options)
    passes.getModulePassManager().run(parsed, passes)
    return bytes(machine.emit_object(parsed))


def _stored(path: Path) -> bytes:
    """A damaged file would crash the process, so each begins with its own digest."""
    data = path.read_bytes() if path.exists() else b""
    return data[32:] if data[:32] == hashlib.sha256(data[32:]).digest() else b""


def _store(path: Path, machine_code: bytes) -> None:
    with contextlib.suppress(OSError):  # then it is compiled again next time
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(hashlib.sha256(machine_code).digest() + machine_code)
