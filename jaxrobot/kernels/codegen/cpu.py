"""The CPU back end: an episode in each SIMD lane, called through XLA's FFI."""

import ctypes
import dataclasses
import functools
from collections.abc import Sequence

import jax
import llvmlite.binding as llvm
import numpy as np

from jaxrobot.kernels.codegen import ffi
from jaxrobot.kernels.codegen.emit import Buffers, Emitter
from jaxrobot.kernels.codegen.schedule import Schedule
from jaxrobot.kernels.codegen.storage import Scratch
from jaxrobot.kernels.codegen.writer import Memory, Value, Writer, scalar_type

Rows = Sequence[tuple[int, np.dtype]]  # for each buffer, the scalars of one episode and their type

_KERNEL = """
define internal void @kernel(ptr %args, ptr %results, i64 %batch, i64 %first, ptr noalias %scratch)
    noinline nounwind "min-legal-vector-width"="512" "probe-stack"="inline-asm" {{
{entry}
%always = icmp sge i64 %batch, 0
{body}
ret void
}}
"""
_loaded: list[object] = []  # code stays in memory for as long as XLA may call it
import os

@dataclasses.dataclass(frozen=True)
class Processor:
    triple: str
    name: str
    features: str
    lanes: int
    registers: int  # those left for values, after a few for constants and temporaries

    def machine(self) -> llvm.TargetMachine:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        target = llvm.Target.from_triple(self.triple)
        return target.create_target_machine(self.name, self.features, opt=1, reloc="pic", codemodel="small")


@functools.cache
def host() -> Processor:
    features = llvm.get_host_cpu_features()
    triple = llvm.get_process_triple()
    lanes = 16 if features.get("avx512f") else 8 if features.get("avx") else 4
    registers = 16 if triple.startswith("x86") and lanes < 16 else 32
    return Processor(triple, llvm.get_host_cpu_name(), features.flatten(), lanes, registers - int(os.environ.get("RG", 3)))


def _read_rows(writer: Writer, number: int, size: int) -> list[str]:
    """Each lane's offset in an input. Lanes past the batch, and a shared input, repeat a row."""
    rows = writer.define(f"call i64 @rows(ptr %args, i64 {number})")
    last = writer.define(f"sub i64 {rows}, 1")
    offsets = []
    for lane in range(writer.lanes):
        episode = writer.define(f"add i64 %first, {lane}")
        row = writer.define(f"call i64 @llvm.smin(i64 {episode}, i64 {last})")
        offsets.append(writer.define(f"mul i64 {row}, {size}"))
    return offsets


def _open_input(
    writer: Writer, scratch: Scratch, number: int, size: int, dtype: np.dtype, span: range
) -> tuple[Memory, Memory]:
    """An input's `span` transposed to one vector for each scalar, and the input where it is."""
    data, element = writer.define(f"call ptr @data(ptr %args, i64 {number})"), scalar_type(dtype)
    offsets = _read_rows(writer, number, size)
    rows = [writer.define(f"getelementptr {element}, ptr {data}, i64 {at}") for at in offsets]
    if writer.lanes == 1:
        return Memory(rows[0], 1), Memory(rows[0], 1)

    def pack(scalars: list[str], element: str) -> str:
        vector = "poison"
        for lane, scalar in enumerate(scalars):
            typed = f"{writer.vector(element)} {vector}"
            vector = writer.define(f"insertelement {typed}, {element} {scalar}, i32 {lane}")
        return vector

    def transpose(index: str) -> None:
        places = [writer.define(f"getelementptr {element}, ptr {row}, i64 {index}") for row in rows]
        scalars = [writer.define(f"load {element}, ptr {place}") for place in places]
        writer.write(tile, Value(pack(scalars, element), dtype), index)

    tile = scratch.allocate(span.stop, dtype)
    if span:
        writer.count((span.start, span.stop), transpose)
    return tile, Memory(data, 1, pack(offsets, "i64"))


def _close_output(writer: Writer, number: int, size: int, dtype: np.dtype, tile: Memory) -> None:
    data, element = writer.define(f"call ptr @data(ptr %results, i64 {number})"), scalar_type(dtype)

    def copy_lane(lane: str) -> None:
        start = writer.define(f"mul i64 {writer.define(f'add i64 %first, {lane}')}, {size}")
        row = writer.define(f"getelementptr {element}, ptr {data}, i64 {start}")
        column = writer.define(f"getelementptr {element}, ptr {tile.pointer}, i64 {lane}")

        def copy_scalar(index: str) -> None:
            source = f"getelementptr [{writer.lanes} x {element}], ptr {column}, i64 {index}"
            value = writer.define(f"load {element}, ptr {writer.define(source)}")
            target = writer.define(f"getelementptr {element}, ptr {row}, i64 {index}")
            writer.lines.append(f"store {element} {value}, ptr {target}")

        writer.count((0, size), copy_scalar)

    left = writer.define("sub i64 %batch, %first")
    writer.count((0, writer.define(f"call i64 @llvm.smin(i64 {left}, i64 {writer.lanes})")), copy_lane)


def build(schedule: Schedule, inputs: Rows, outputs: Rows, processor: Processor) -> bytes:
    """An object file that defines the FFI handler."""
    writer = Writer(processor.lanes)
    scratch = Scratch(writer)
    opened = [
        _open_input(writer, scratch, number, *row, schedule.inputs_read.get(number, range(0)))
        for number, row in enumerate(inputs)
    ]
    tiles = [scratch.allocate(*row) for row in outputs]
    emitter = Emitter(schedule, writer, scratch, processor.registers)
    emitter.emit(Buffers([pair[0] for pair in opened], [pair[1] for pair in opened], tiles))
    for number, (size, dtype) in enumerate(outputs):
        if size:
            _close_output(writer, number, size, dtype, tiles[number])
    kernel = _KERNEL.format(entry="\n".join(writer.entry), body="\n".join(writer.lines))
    handler = ffi.handler(processor.lanes, scratch.size, len(schedule.steps))
    module = llvm.parse_assembly("\n".join([handler, *emitter.tables, kernel]))
    module.triple = processor.triple
    return processor.machine().emit_object(module)


def register(name: str, code: bytes) -> None:
    """Load an object file from `build`, and make it the FFI target `name`."""
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), host().machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    handler = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(engine.get_function_address("handler"))
    _loaded.append((engine, code))
    jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(handler), platform="cpu")
