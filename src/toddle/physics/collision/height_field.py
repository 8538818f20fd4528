"""Where a convex shape touches a height field. As in MuJoCo, it meets each triangular prism below it in turn.

All of this works along the field's axes, and from the shape's centre, where float32 has the most digits.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import mujoco
import numpy as np

from toddle.lanes import clip, floor, minimum, where
from toddle.lanes.memory import read_table
from toddle.lanes.operations import BOOL, INT32
from toddle.lanes.values import lane
from toddle.physics.algebra import ZERO, Scalar, Vector, dot
from toddle.physics.blocks import best_of, counted, either, leaves, repeated, updated_where
from toddle.physics.collision.box import seen_from
from toddle.physics.collision.patch import patch
from toddle.physics.collision.primitive import APART, Contact, ContactList, Shape
from toddle.physics.collision.prism import Prism
from toddle.physics.collision.solids import SOLIDS, Solid
from toddle.physics.rotations import IDENTITY
from toddle.physics.tables import Rows

_MOST_PRISMS, _TILT = 2**24, 3.0
_ROOM = 4 * mujoco.mjMAXCONPAIR
"""This many contacts can be found before they are thinned out."""
_POS, _NORMAL = slice(1, 4), slice(4, 7)
"""A contact is kept as a row of its distance, its position and its normal."""


class Grid(NamedTuple):
    heights: bytes
    """The heights of all the model's fields, row by row, as float32 between 0 and 1."""
    first: Scalar
    """The place of this field's first height."""
    points: tuple[Scalar, Scalar]
    """The numbers of points along x and y."""
    size: tuple[Scalar, ...]
    """Half its length and width, its greatest height, and the depth of its base."""


def grid_of(model: mujoco.MjModel, field: int) -> Grid:
    points = float(model.hfield_ncol[field]), float(model.hfield_nrow[field])
    return Grid(
        model.hfield_data.tobytes(), int(model.hfield_adr[field]), points, tuple(model.hfield_size[field].tolist())
    )


class _Ground:
    """A height field as it is seen from a point. A column and a row name each point of its grid."""

    def __init__(self, grid: Grid, viewpoint: Vector) -> None:
        self._grid, self._viewpoint = grid, viewpoint
        self._spacing = [2 * grid.size[i] / (grid.points[i] - 1) for i in range(2)]

    def point(self, place: Vector) -> Vector:
        heights, first, points, size = self._grid
        column, row = (lane(x, INT32) for x in place)
        share = lane(read_table(np.frombuffer(heights, np.float32), row * lane(points[0], INT32) + column + first))
        x, y = (place[i] * self._spacing[i] - (size[i] + self._viewpoint[i]) for i in range(2))
        return Vector((x, y, share * size[2] - self._viewpoint[2]))

    def cells_below(self, solid: Solid, reach: Scalar) -> list[tuple[Scalar, Scalar]]:
        """Return the columns and the rows of cells that the solid may touch, each as its first and its end."""
        ranges, top = [], self._grid.size[2] - self._viewpoint[2]

        def extent(way: Vector) -> Scalar:
            """Bound how far that way the solid reaches below the highest ground. A tilted plane helps with a leg."""
            tilted = way - (0.0, 0.0, _TILT)
            whole, low = (dot(x, solid.furthest(x.unit(), reach)) for x in (way, tilted))
            return minimum(whole, low + _TILT * top)

        for i, axis in enumerate(IDENTITY[:2]):
            low, high = (
                (extent(axis * way) * way + self._viewpoint[i] + self._grid.size[i]) / self._spacing[i]
                for way in (-1.0, 1.0)
            )
            cells = self._grid.points[i] - 1
            ranges.append((clip(floor(low), 0.0, cells), clip(floor(high) + 1, 0.0, cells)))
        return ranges

    def prism(self, column: Scalar, row: Scalar, half: Scalar) -> Prism:
        """Return one of a cell's two prisms. Its `half` is 0 or 1."""
        places = Vector((column, row + 1 - half)), Vector((column + half, row)), Vector((column + 1, row + 1))
        across = [places[i] + places[i - 2] - places[i - 1] for i in range(3)]
        last = Vector(self._grid.points) - (1.0, 1.0)
        on_rim = [(x < 0) | (y < 0) | (x > last[0]) | (y > last[1]) for x, y in across]
        at_corner = [((x == 0) | (x == last[0])) & ((y == 0) | (y == last[1])) for x, y in places]
        bottom = -self._grid.size[3] - self._viewpoint[2]
        return Prism(list(map(self.point, places)), bottom, list(map(self.point, across)), on_rim, at_corner)


class _Walk(NamedTuple):
    """A walk over the prisms below a shape, row by row."""

    column: Scalar
    row: Scalar
    half: Scalar


def height_field_convex(kind: str, field: Shape, shape: Shape) -> ContactList:
    seen, reach = seen_from(field, shape), shape.reach
    ground, solid = _Ground(field.surface, seen.pos), SOLIDS[kind](seen._replace(pos=ZERO))
    (first_column, end_column), (first_row, end_row) = ground.cells_below(solid, reach)
    planes, tolerance = _planes_round(solid, reach), 1e-3 * solid.bounding_radius()

    def following(walk: _Walk) -> _Walk:
        column = walk.column + walk.half
        wraps = column >= end_column
        return _Walk(where(wraps, first_column, column), where(wraps, walk.row + 1, walk.row), 1 - walk.half)

    def skip(walk: _Walk) -> tuple[_Walk, Any]:
        """Each lane passes over the prisms that it cannot touch, so that all lanes take the costly part together."""
        goes_on = (walk.row < end_row) & ~ground.prism(*walk).may_touch(solid, planes, reach)
        return either(goes_on, following(walk), walk), goes_on

    def visit(walk: _Walk, state: tuple[Rows, Any]) -> tuple[Rows, Any]:
        (found, spare), prism = state, ground.prism(*walk)
        contact, counts = prism.contact(solid, reach)
        touches = contact.dist < reach
        spare = either(touches & ~counts & (contact.dist < spare[0]), leaves(contact[:3]), spare)
        single = contact._replace(dist=where(counts, contact.dist, APART))
        for point in patch(prism, solid, single, reach) if shape.has_patches else [single]:
            found = updated_where(point.dist < reach, partial(_merged, leaves(point[:3]), tolerance), found)
        return found, spare

    def turn(state: tuple[_Walk, Any]) -> tuple[tuple[_Walk, Any], Any]:
        walk = repeated(skip, state[0], _MOST_PRISMS)
        contacts = updated_where(walk.row < end_row, partial(visit, walk), state[1])
        return (walk := following(walk), contacts), walk.row < end_row

    start = _Walk(first_column, where(first_column < end_column, first_row, end_row), 0.0)
    found, spare = repeated(turn, (start, (Rows.empty(7, _ROOM), [APART, *ZERO, *ZERO])), _MOST_PRISMS)[1]
    # If every prism has left the contact to a neighbour, the deepest counts after all.
    found = found.appended(spare, (found.length == 0) & (spare[0] < reach))
    found = updated_where(found.length > mujoco.mjMAXCONPAIR, _thinned, found)

    def placed(number: Scalar) -> Contact:
        row = found.row(number)
        return Contact(row[0], field.frame.to_world(row[_POS], shape.pos), field.frame.to_world(row[_NORMAL]))

    return ContactList(found.length, placed)


def _planes_round(solid: Solid, reach: Scalar) -> list[tuple[Vector, Scalar]]:
    """Return planes below and beside a solid. Each has a normal that points to the solid, and an offset along it."""
    normals = [IDENTITY.z]
    for axis in solid.edge_axes:
        side = axis.cross(IDENTITY.z, (1e-9, 0.0, 0.0)).unit()
        normals += [side, -side, side.cross(axis, (0.0, 0.0, 1e-9)).unit()]
    return [(normal, dot(normal, solid.furthest(-normal, reach))) for normal in normals]


def _merged(new: list[Scalar], tolerance: Scalar, found: Rows) -> Rows:
    """Add a contact. If a neighbouring prism has given the same one, only the deeper stays."""

    def compare(place: Scalar, state: tuple[Scalar, Any]) -> tuple[Scalar, Any]:
        old = found.row(place)
        is_same = (_squared_distance(old, new) <= tolerance**2) & (dot(old[_NORMAL], new[_NORMAL]) > 0.99)
        return either(is_same & (state[0] < 0), (place, new[0] < old[0]), state)

    twin, is_deeper = counted(found.length, compare, (-1.0, lane(False, BOOL)), _ROOM)
    return found.written(twin, new, is_deeper).appended(new, twin < 0)


def _squared_distance(a: Sequence[Scalar], b: Sequence[Scalar]) -> Scalar:
    return dot(gap := Vector(a[_POS]) - b[_POS], gap)


def _thinned(found: Rows) -> Rows:
    """Keep as many contacts as MuJoCo does: the deepest, and then each time the one furthest from those kept."""

    def keep(number: Scalar, state: tuple[Rows, Scalar]) -> tuple[Rows, Scalar]:
        newest = found.row(state[1])

        def measure(place: Scalar, state: tuple[Rows, Any]) -> tuple[Rows, Any]:
            gap = minimum(_squared_distance(found.row(place), newest), where(number > 0, state[0].row(place)[0], APART))
            return state[0].written(place, [gap]), best_of([state[1], (gap, place)])

        gaps, (_, furthest) = counted(found.length, measure, (state[0], (-1.0, 0.0)), _ROOM)
        return gaps, furthest

    _, deepest = counted(found.length, lambda i, best: best_of([best, (-found.row(i)[0], i)]), (-APART, 0.0), _ROOM)
    gaps, _ = counted(mujoco.mjMAXCONPAIR, keep, (Rows.empty(1, _ROOM), deepest), _ROOM)

    def gather(place: Scalar, kept: Rows) -> Rows:
        return kept.appended(found.row(place), (gaps.row(place)[0] == 0) & (kept.length < mujoco.mjMAXCONPAIR))

    return counted(found.length, gather, Rows.empty(7, _ROOM), _ROOM)
