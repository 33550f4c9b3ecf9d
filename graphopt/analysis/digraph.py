"""Iterative algorithms on a directed graph whose vertices are 0..n-1."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence

Edges = Sequence[Sequence[int]]


def components(edges: Edges) -> list[list[int]]:
    """The strongly connected components, each after all that it has edges to (Tarjan). Linear."""
    finished = len(edges) + 1
    number, low = [0] * len(edges), [0] * len(edges)
    found: list[list[int]] = []
    open_vertices: list[int] = []
    counter = 0
    for root in range(len(edges)):
        path = [] if number[root] else [(root, iter(edges[root]))]
        while path:
            vertex, successors = path[-1]
            if not number[vertex]:
                number[vertex] = low[vertex] = counter = counter + 1
                open_vertices.append(vertex)
            for successor in successors:
                if not number[successor]:
                    path.append((successor, iter(edges[successor])))
                    break
                low[vertex] = min(low[vertex], number[successor])
            else:
                path.pop()
                if path:
                    low[path[-1][0]] = min(low[path[-1][0]], low[vertex])
                if low[vertex] == number[vertex]:
                    found.append([])
                    while number[vertex] != finished:
                        found[-1].append(open_vertices.pop())
                        number[found[-1][-1]] = finished
    return found


def is_cyclic(edges: Edges, component: list[int]) -> bool:
    return len(component) > 1 or component[0] in edges[component[0]]


def shortest_cycle(edges: Edges, component: list[int], effort: int = 32) -> list[int]:
    """A cycle in a cyclic component, starting at its lowest vertex.

    Every cycle has an edge that does not lead downwards, so searching from those finds the
    shortest. To stay linear only `effort` of them are tried; past that, the result is still the
    shortest cycle through one of its own vertices.
    """
    inside = set(component)
    starts = (v for v in sorted(inside) if any(w >= v and w in inside for w in edges[v]))
    cycles = (_cycle_through(edges, inside, v) for v, _ in zip(starts, range(effort), strict=False))
    cycle = min(cycles, key=len)
    first = cycle.index(min(cycle))
    return cycle[first:] + cycle[:first]


def _cycle_through(edges: Edges, inside: set[int], start: int) -> list[int]:
    came_from: dict[int, int] = {}
    queue = deque([start])
    while start not in came_from:
        vertex = queue.popleft()
        for successor in edges[vertex]:
            if successor in inside and successor not in came_from:
                came_from[successor] = vertex
                queue.append(successor)
    cycle = [came_from[start]]
    while cycle[-1] != start:
        cycle.append(came_from[cycle[-1]])
    return cycle[::-1]
