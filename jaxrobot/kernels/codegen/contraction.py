"""Fused multiply-adds. They are formed here, so that the bits do not depend on the vector width."""

import collections

from jaxrobot.kernels.graph import Graph

_LONGEST_CHAIN = 16

Terms = list[tuple[bool, int]]  # whether a product is subtracted, and its node


def contract(graph: Graph, live: list[int]) -> list[int]:
    """Rewrite x ± (a·b ± c·d ...) as one chain, and return the nodes that are still live.

    A value that has a second user keeps its own rounding, and only products are reordered, so
    idioms such as (x + c) − c keep their meaning.
    """
    uses = collections.Counter(arg for node in live for arg in graph.args[node])
    sums: dict[int, tuple[Terms, list[int]]] = {}  # nodes that add up only products; their joints
    removed: set[int] = set()
    links: dict[int, list[int]] = {}

    def chain(node: int, start: int, terms: Terms, spare: list[int]) -> None:
        """Make `node` the end of a chain. The spare nodes become its other links."""
        nodes = [*spare[: len(terms) - 1], node]
        factors = [graph.args[product] for _, product in terms]
        removed.update(spare, (product for _, product in terms))
        for link, (negative, _), pair in zip(nodes, terms, factors, strict=True):
            graph.op[link], graph.args[link] = "fnma" if negative else "fma", (*pair, start)
            start = link
        links[node] = nodes[:-1]

    def absorb(node: int, arg: int, negative: bool) -> tuple[Terms, list[int]] | None:
        if arg not in sums or uses[arg] != 1 or graph.region[arg] is not graph.region[node]:
            return None
        terms, joints = sums[arg]
        return [(sign != negative, product) for sign, product in terms], joints

    for node in live:
        op = graph.op[node]
        if graph.dtype[node].kind != "f" or op not in ("mul", "add", "sub"):
            continue
        if op == "mul":
            sums[node] = [(False, node)], []
            continue
        first, second = graph.args[node]
        left, right = absorb(node, first, False), absorb(node, second, op == "sub")
        if left and right and len(left[0]) + len(right[0]) <= _LONGEST_CHAIN:
            sums[node] = left[0] + right[0], [*left[1], *right[1], node]
            del sums[first], sums[second]
        elif right:
            chain(node, first, *right)
            del sums[second]
        elif left and op == "add":
            chain(node, second, *left)
            del sums[first]
        elif left:
            chain(node, second, *left)
            graph.op[[*links[node], node][0]] = "fms"  # a sum's first product is never negative
            del sums[first]
    for node, (terms, joints) in sums.items():
        if joints:
            chain(node, terms[0][1], terms[1:], joints[:-1])
    return [link for node in live if node not in removed for link in (*links.get(node, ()), node)]
