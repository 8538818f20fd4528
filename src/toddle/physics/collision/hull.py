"""The convex hulls of a model's meshes, as tables in which each lane finds its own way."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import mujoco
import numpy as np

from toddle.core.mujoco_library import colliding
from toddle.lanes import where
from toddle.lanes.cache import digest
from toddle.lanes.control import loop
from toddle.lanes.graph import current_graph
from toddle.lanes.memory import read_table
from toddle.lanes.operations import INT32
from toddle.lanes.values import lane
from toddle.physics.algebra import Scalar, Vector, dot

_CELLS = 24
"""A cube round all directions has this many cells along a side. Each has a vertex to start a search from."""
_MOST_TURNS = 20_000
"""Rounding can make every edge round a level face seem to rise. Any of its vertices will do then."""


@dataclass(frozen=True, eq=False)
class Tables:
    """Each vertex has a run of edges, and a run of corners: one for each face that it is a part of."""

    vertices: np.ndarray
    outlines: np.ndarray
    """The vertices round each face, numbered within their mesh."""
    starts: np.ndarray
    """For each cell of directions, the first edge of the vertex that is furthest that way."""
    edge_directions: np.ndarray
    edge_ends: np.ndarray
    """The first edge of the vertex that it leads to, doubled, plus 1 if it is the last of its own run."""
    edge_corners: np.ndarray
    """The first corner of the vertex that it leaves."""
    corner_normals: np.ndarray
    corner_is_last: np.ndarray
    corner_vertices: np.ndarray
    """The corner's own vertex and up to three more that the face rests on. Spare places have -1."""
    corner_faces: np.ndarray
    """The vertices before and after it, its face's size and last place in `outlines`, and its mesh's first vertex."""


class Hull(NamedTuple):
    tables: Tables
    first_cell: Scalar

    @property
    def most_corners(self) -> int:
        return int(self.tables.corner_faces[:, 2].max())

    def furthest_corner(self, direction: Vector) -> Scalar:
        """Return the first corner of the vertex that is furthest along a unit vector, in the mesh's frame."""
        tables, level, cell = self.tables, np.finfo(current_graph().float_type).eps / 2, lane(0, INT32)
        for x in direction:
            cell = cell * _CELLS + lane((x + 1) * ((_CELLS - 1) / 2) + 0.5).astype(INT32)

        def climb(edge: Scalar) -> tuple[list[Scalar], Any]:
            rises, end = (
                dot(_vector(tables.edge_directions, edge), direction) > level,
                read_table(tables.edge_ends, edge),
            )
            goes_on = (end & 1) == 0
            return [where(rises, end >> 1, where(goes_on, edge + 1, edge))], rises | goes_on

        (edge,) = loop(climb, [read_table(tables.starts, cell + self.first_cell)], _MOST_TURNS, 12)
        return read_table(tables.edge_corners, edge)

    def vertex(self, corner: Scalar, place: int = 0) -> tuple[Vector, Any]:
        """Return one of the corner's four vertices, and whether it has one in that place."""
        number = read_table(self.tables.corner_vertices[:, place], corner)
        return _vector(self.tables.vertices, number), number >= 0

    def normal(self, corner: Scalar) -> Vector:
        return _vector(self.tables.corner_normals, corner)

    def neighbours(self, corner: Scalar) -> list[Vector]:
        """Return the vertices before and after a corner, on its face's outline."""
        return [_vector(self.tables.vertices, self._of_face(corner, column)) for column in (0, 1)]

    def size(self, corner: Scalar) -> Scalar:
        """Count the vertices of a corner's face."""
        return self._of_face(corner, 2)

    def outline(self, corner: Scalar, place: Scalar) -> Vector:
        """Return a vertex of a corner's face. They go clockwise."""
        number = read_table(self.tables.outlines, self._of_face(corner, 3) - lane(place, INT32))
        return _vector(self.tables.vertices, number + self._of_face(corner, 4))

    def facing_corner(self, direction: Vector) -> Scalar:
        """Of the furthest vertex's corners, return the one whose face looks most nearly along the unit vector."""

        def cosine_less_one(corner: Scalar) -> Scalar:
            """In float32, the cosines themselves would be equal for two faces that are both nearly level."""
            gap = self.normal(corner) - direction
            return dot(gap, gap) * -0.5

        return self.best_corner(direction, cosine_less_one)[1]

    def best_corner(self, direction: Vector, rate: Callable[[Scalar], Scalar]) -> tuple[Scalar, Scalar]:
        """Rate the furthest vertex's corners above -2. Return the highest score, and the first corner that has it."""

        def compare(corner: Scalar, best: Scalar, most: Scalar) -> tuple[list[Scalar], Any]:
            is_better, is_last = (score := rate(corner)) > most, read_table(self.tables.corner_is_last, corner)
            return [corner + 1, where(is_better, corner, best), where(is_better, score, most)], ~is_last

        first = self.furthest_corner(direction)
        _, best, most = loop(compare, [first, first, -2.0], len(self.tables.corner_is_last), 8)
        return most, best

    def _of_face(self, corner: Scalar, column: int) -> Scalar:
        return read_table(self.tables.corner_faces[:, column], lane(corner, INT32))


def _vector(table: np.ndarray, row: Scalar) -> Vector:
    return Vector(read_table(column.astype(current_graph().float_type), row) for column in table.T)


_latest: dict[bytes, dict[int, Hull]] = {}


@lru_cache(maxsize=1)
def hulls_of(model: mujoco.MjModel) -> dict[int, Hull]:
    """Return the hull of each mesh that can collide, by the mesh's number."""
    meshes = np.unique(model.geom_dataid[colliding(model) & (model.geom_type == mujoco.mjtGeom.mjGEOM_MESH)]).tolist()
    # Tracing makes several copies of a model, and large hulls take seconds.
    key = digest([meshes, *(getattr(model, f"mesh_{name}").tobytes() for name in ("vert", "graph", "polyvert"))])
    if key not in _latest:
        _latest.clear()
        _latest[key] = _hulls(model, meshes)
    return _latest[key]


def _hulls(model: mujoco.MjModel, meshes: list[int]) -> dict[int, Hull]:
    parts, edges, corners = [], 0, 0
    for mesh in meshes:
        parts.append(part := _tables(model, mesh, edges, corners))
        edges, corners = edges + len(part[0]), corners + len(part[3])
    *runs, starts = map(np.concatenate, zip(*parts, strict=True))
    tables = Tables(model.mesh_vert.copy(), model.mesh_polyvert.copy(), starts, *runs)
    return {mesh: Hull(tables, number * _CELLS**3) for number, mesh in enumerate(meshes)}


def _tables(model: mujoco.MjModel, mesh: int, first_edge: int, first_corner: int) -> tuple[np.ndarray, ...]:
    """Return one mesh's edges and corners, as `Tables` has them, and then its starts."""
    from scipy.spatial import ConvexHull

    points, corners = model.mesh_vert.astype(np.float64), list(_corners(model, mesh))
    rests = np.array([[*vertices, -1, -1, -1][:4] for _, vertices, _ in corners], INT32)
    owners, corner_runs = np.unique(rests[:, 0], return_index=True)
    sides = ConvexHull(points[owners]).simplices[:, [[0, 1], [1, 2], [2, 0], [1, 0], [2, 1], [0, 2]]]
    tails, heads = np.unique(sides.reshape(-1, 2), axis=0).T
    edge_runs = first_edge + np.searchsorted(tails, np.arange(len(owners)))
    directions = points[owners[heads]] - points[owners[tails]]

    cells = np.indices([_CELLS] * 3).reshape(3, -1).T * (2 / (_CELLS - 1)) - 1
    is_met = np.abs(np.linalg.norm(cells, axis=1) - 1) < 2 / (_CELLS - 1)
    starts, outer = np.full(len(cells), first_edge), np.unique(tails)
    starts[is_met] = edge_runs[outer[(cells[is_met] @ points[owners[outer]].T).argmax(axis=1)]]
    return (
        directions / np.linalg.norm(directions, axis=1, keepdims=True),
        (2 * edge_runs[heads] + _ends_a_run(tails)).astype(INT32),
        (first_corner + corner_runs[tails]).astype(INT32),
        np.array([normal for normal, _, _ in corners]),
        _ends_a_run(rests[:, 0]),
        rests,
        np.array([face for _, _, face in corners], INT32),
        starts.astype(INT32),
    )


def _ends_a_run(numbers: np.ndarray) -> np.ndarray:
    return np.diff(numbers, append=-1) != 0


def _corners(model: mujoco.MjModel, mesh: int) -> Iterator[tuple[np.ndarray, list[int], list[int]]]:
    """For each vertex of the hull and each of its faces, give its rows in the corners' tables.

    MuJoCo merges triangles that are nearly in one plane. A vertex that is left inside such a face has no corner.
    """
    first, count, graph = model.mesh_vertadr[mesh], model.mesh_vertnum[mesh], model.mesh_graphadr[mesh]
    own = range(count) if graph < 0 else model.mesh_graph[graph + 2 :][(n := model.mesh_graph[graph]) : 2 * n]
    starts, sizes, outlines, normals = (
        getattr(model, f"mesh_poly{name}") for name in ("vertadr", "vertnum", "vert", "normal")
    )
    for vertex in sorted(int(first + number) for number in own):
        faces = model.mesh_polymap[model.mesh_polymapadr[vertex] :][: model.mesh_polymapnum[vertex]]
        if not len(faces):
            yield np.zeros(3), [vertex], [vertex, vertex, 0, 0, first]
        for face in (faces + model.mesh_polyadr[mesh]).tolist():
            outline = (outlines[starts[face] :][: sizes[face]] + first).tolist()
            if vertex in outline or len(faces) > 1:
                at = outline.index(vertex) if vertex in outline else 0
                outline = outline[at:] + outline[:at]
                whole = [outline[-1], outline[1], sizes[face], starts[face] + sizes[face] - 1, first]
                yield normals[face], [vertex, *_quadrilateral(model.mesh_vert, outline)[1:]], whole


def _quadrilateral(points: np.ndarray, outline: list[int]) -> list[int]:
    """Choose four of a face's vertices, with the first among them, that span a large area: MuJoCo's `hull4f`."""
    if (count := len(outline)) <= 4:
        return outline
    places, chosen = points[outline].tolist(), [0, 1, 2, 3]

    def twice_area(picks: list[int]) -> float:
        a, b, c, d = places[picks[0]], places[picks[1]], places[picks[2]], places[picks[3]]
        x, y, z, u, v, w = a[0] - c[0], a[1] - c[1], a[2] - c[2], b[0] - d[0], b[1] - d[1], b[2] - d[2]
        return math.sqrt((y * w - z * v) ** 2 + (z * u - x * w) ** 2 + (x * v - y * u) ** 2)

    def advance(which: int) -> bool:
        moved = [(pick + (place == which)) % count for place, pick in enumerate(chosen)]
        if grows := twice_area(moved) > twice_area(chosen):
            chosen[:] = moved
        return grows

    while advance(3):
        for which in (2, 1):
            while advance(which):
                pass
    return [outline[pick] for pick in chosen]
