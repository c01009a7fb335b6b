"""Move scalars between XLA's rows, one for each episode, and a kernel's vectors."""

from collections.abc import Callable, Sequence

import numpy as np

from jaxrobot.kernels.codegen.writer import Memory, Value, Writer, scalar_type


def _transposed(writer: Writer, vectors: list[Value]) -> list[Value]:
    """A square block, by swapping ever larger sub-blocks across the diagonal."""
    lanes, gap = writer.lanes, 1
    while gap < lanes:
        for i in (i for i in range(lanes) if not i & gap):
            pair = writer.typed(vectors[i], vectors[i + gap])
            for target, shift in ((i, 0), (i + gap, gap)):
                picks = (f"i32 {(lanes + k - gap if k & gap else k) + shift}" for k in range(lanes))
                shuffle = f"shufflevector {pair}, <{lanes} x i32> <{', '.join(picks)}>"
                vectors[target] = Value(writer.define(shuffle), vectors[i].dtype)
        gap *= 2
    return vectors


def _for_blocks(writer: Writer, span: range, move: Callable[[str], None]) -> None:
    """Cover a span with blocks. The last one overlaps its neighbour, so that none is partial."""

    def body(block: str) -> None:
        start = writer.define(
            f"add i64 {writer.define(f'mul i64 {block}, {writer.lanes}')}, {span.start}"
        )
        move(writer.define(f"call i64 @llvm.smin(i64 {start}, i64 {span.stop - writer.lanes})"))

    writer.count((0, -(-len(span) // writer.lanes)), body)


def _place(writer: Writer, row: str, dtype: np.dtype, index: int) -> str:
    return writer.define(f"getelementptr {scalar_type(dtype)}, ptr {row}, i64 {index}")


def rows_to_vectors(
    writer: Writer, rows: Sequence[str], tile: Memory, dtype: np.dtype, span: range
) -> None:
    def move_block(start: str) -> None:
        block = [writer.read(Memory(row, 1), dtype, start) for row in rows]
        for offset, vector in enumerate(_transposed(writer, block)):
            writer.write(tile, vector, start, offset)

    if len(span) >= writer.lanes:
        _for_blocks(writer, span, move_block)
        return
    for index in span:
        vector, element = Value("poison", dtype), scalar_type(dtype)
        for lane, row in enumerate(rows):
            scalar = writer.define(f"load {element}, ptr {_place(writer, row, dtype, index)}")
            insert = f"insertelement {writer.typed(vector)}, {element} {scalar}, i32 {lane}"
            vector = Value(writer.define(insert), dtype)
        writer.write(tile, vector, offset=index)


def vectors_to_rows(
    writer: Writer, rows: Sequence[str], tile: Memory, dtype: np.dtype, span: range
) -> None:
    def move_block(start: str) -> None:
        block = [writer.read(tile, dtype, start, offset) for offset in range(writer.lanes)]
        for row, vector in zip(rows, _transposed(writer, block), strict=True):
            writer.write(Memory(row, 1), vector, start)

    if len(span) >= writer.lanes:
        _for_blocks(writer, span, move_block)
        return
    for index in span:
        vector = writer.read(tile, dtype, offset=index)
        for lane, row in enumerate(rows):
            scalar = writer.define(f"extractelement {writer.typed(vector)}, i32 {lane}")
            place = _place(writer, row, dtype, index)
            writer.lines.append(f"store {scalar_type(dtype)} {scalar}, ptr {place}")
