"""Finding a robot's meshes, and reading those that MuJoCo cannot."""

import io
import itertools
import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from toddle.core.errors import InputError, require
from toddle.core.mujoco_library import import_mujoco
from toddle.robots.reading.packages import Packages, how_to_supply
from toddle.robots.reading.repairs import Repairs
from toddle.robots.reading.tidying import THINNEST

mujoco: Any = import_mujoco()

LEFT_OUT = "Left out meshes that are missing or unreadable, and are only drawn"
_FORMATS = (".stl", ".obj", ".dae", ".ply", ".off", ".glb", ".gltf")
_EMPTY_STL = re.compile(rb"(?s:.{80})(?:\0{4})?|\s*solid[ -~]*\s+endsolid[ -~]*\s*")
_MOST_FACES = 20_000
"""A larger mesh that only collides is read as its convex hull, which is all that MuJoCo collides."""


def mend_meshes(spec: Any, robot: Path, packages: Packages, repairs: Repairs) -> list[Path]:
    """Make each mesh of the spec one that MuJoCo can compile, or leave it out. Return the files that were read."""
    meshes = [mesh for mesh in spec.meshes if mesh.file]
    paths, read, missing = _find(spec, meshes, robot, packages, repairs), [], []
    spec.strippath = False
    for mesh, path in zip(meshes, paths, strict=True):
        geoms = [geom for geom in spec.geoms if geom.meshname == mesh.name]
        is_needed, reference = any(_matters(spec, geom) for geom in geoms), mesh.file
        if path is not None:
            mesh.file = str(path)
            read.append(path)
            try:
                if _compiles(mesh, geoms):
                    continue
                if not _is_empty(path):
                    read += _convert(mesh, path, geoms, repairs)
                    continue
                repairs.add("Left out meshes that are empty", path.name)
            except _Unreadable as error:
                if is_needed:
                    raise InputError(f"Cannot read the mesh {path}: {error}") from None
                repairs.add(LEFT_OUT, path.name)
        elif is_needed:
            missing.append(reference)
        else:
            repairs.add(LEFT_OUT, file_name(reference))
        for element in (*geoms, mesh):
            spec.delete(element)
    if missing := list(dict.fromkeys(missing)):
        more = f", and {len(missing) - 3} more" if len(missing) > 3 else ""
        raise InputError(
            f"Meshes that collide or give it mass are missing: {', '.join(missing[:3])}{more}. {how_to_supply(missing)}"
        )
    return read


def file_name(reference: str) -> str:
    return reference.replace("\\", "/").rsplit("/")[-1]


def _find(spec: Any, meshes: list[Any], robot: Path, packages: Packages, repairs: Repairs) -> list[Path | None]:
    """Return each mesh's file. Where MuJoCo itself would look comes first."""
    paths: dict[str, Path | None] = {}
    for mesh in meshes:
        own = Path(robot.parent.resolve(), mesh.compiler.meshdir, file_name(mesh.file) if spec.strippath else mesh.file)
        paths[mesh.file] = own if os.path.isfile(own) else packages.find(mesh.file)
    guesses = {reference: packages.guess(reference) for reference, path in paths.items() if path is None}
    # If two paths lead to one file, then at least one of them meant another.
    taken = [path.resolve() for path in (*paths.values(), *guesses.values()) if path]
    for reference, guess in guesses.items():
        if guess and taken.count(guess.resolve()) == 1:
            paths[reference] = guess
            folder = guess.parent.relative_to(packages.home).as_posix()
            repairs.add(
                f'Found meshes by their names in the folder "{folder}", since their paths lead nowhere', guess.name
            )
    return [paths[mesh.file] for mesh in meshes]


def _matters(spec: Any, geom: Any) -> bool:
    """Return whether the geom collides, or gives its body mass."""
    paired = geom.name and any(geom.name in (pair.geomname1, pair.geomname2) for pair in spec.pairs)
    return bool(geom.contype or geom.conaffinity or paired) or _weighs(spec, geom)


def _weighs(spec: Any, geom: Any) -> bool:
    body, sources, (low, high) = geom.parent, mujoco.mjtInertiaFromGeom, spec.compiler.inertiagrouprange
    inferred = not body.explicitinertial or spec.compiler.inertiafromgeom == sources.mjINERTIAFROMGEOM_TRUE
    is_dense = geom.density > 0 if np.isnan(geom.mass) else geom.mass > 0
    return bool(body.name != "world" and inferred and is_dense and low <= geom.group <= high)


def _compiles(mesh: Any, geoms: list[Any]) -> bool:
    """Ask MuJoCo, which keeps what it has read, so that the robot does not pay again."""
    trial = mujoco.MjSpec()
    trial.memory = 2**16
    copy = trial.add_mesh(name="mesh")
    for field in ("file", "content_type", "scale", "inertia", "maxhullvert", "smoothnormal", "uservert", "userface"):
        setattr(copy, field, getattr(mesh, field))
    collides = any(geom.contype or geom.conaffinity for geom in geoms)
    trial.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname="mesh", contype=collides, conaffinity=collides)
    try:
        trial.compile()
    except ValueError:
        return False
    return True


class _Unreadable(Exception):
    pass


def _is_empty(path: Path) -> bool:
    """CAD programs write an STL of no triangles for a link that is only a frame."""
    return path.suffix.lower() == ".stl" and _EMPTY_STL.fullmatch(path.read_bytes()) is not None


def _convert(mesh: Any, path: Path, geoms: list[Any], repairs: Repairs) -> list[Path]:
    """Put the file's triangles in the spec. Return the other files that hold them."""
    vertices, faces, others = _triangles(path)
    mesh.file = mesh.content_type = ""
    is_large = len(faces) > _MOST_FACES and all(geom.contype and geom.parent.explicitinertial for geom in geoms)
    if not is_large:
        vertices, places = np.unique(vertices, axis=0, return_inverse=True)
        mesh.uservert, mesh.userface = vertices.ravel(), places[faces].ravel()
        if _compiles(mesh, geoms):
            return others
    from scipy.spatial import ConvexHull, QhullError

    with suppress(QhullError):  # A flat mesh has no hull.
        vertices = vertices[ConvexHull(vertices).vertices]
    mesh.uservert, mesh.userface = vertices.ravel(), []  # MuJoCo gives it the faces of its hull.
    if not _compiles(mesh, geoms):
        corners = np.array([*itertools.product((-0.5, 0.5), repeat=3)]) * THINNEST / np.abs(mesh.scale)
        mesh.uservert = (vertices[:, None] + corners).ravel()
        repairs.add("Made flat meshes 0.1 mm thick", path.name)
    return others


def _triangles(path: Path) -> tuple[np.ndarray, np.ndarray, list[Path]]:
    """Return the vertices, of shape (n, 3), the faces, of shape (m, 3), and the other files that were read.

    They are as RViz shows them, which is what a URDF's author has checked: COLLADA's unit and nodes count but its up
    axis does not, and glTF's y is up.
    """
    trimesh, suffix, data = require("trimesh", "biped"), path.suffix.lower(), path.read_bytes()
    if data.startswith(b"version https://git-lfs"):
        raise _Unreadable("it is only Git LFS's pointer to the mesh. Run: git lfs pull")
    if suffix not in _FORMATS:
        raise _Unreadable(f"toddle reads {', '.join(_FORMATS)}.")
    if suffix == ".dae":
        require("collada", "biped")
    if suffix in (".obj", ".stl") and b"\0" not in data:  # Names and comments may be in any encoding.
        data = data.decode("ascii", errors="ignore").encode()
    try:
        uris = [each.get("uri", "data:") for each in json.loads(data).get("buffers", [])] if suffix == ".gltf" else []
        others = {uri: path.parent / unquote(uri) for uri in uris if not uri.startswith("data:")}
        buffers = {uri: other.read_bytes() for uri, other in others.items() if other.is_file()}
        scene = trimesh.load_scene(io.BytesIO(data), suffix[1:], buffers, process=False, skip_materials=True)
        parts = []
        for node in scene.graph.nodes_geometry:
            transform, name = scene.graph[node]
            if isinstance(part := scene.geometry[name], trimesh.Trimesh):
                metres = trimesh.units.unit_conversion(part.units, "meters") if suffix == ".dae" else 1
                bare = trimesh.Trimesh(part.vertices, part.faces, process=False)
                parts.append(bare.apply_transform(np.diag([metres, metres, metres, 1]) @ transform))
    except Exception as error:  # Each format's reader has errors of its own.
        raise _Unreadable(f"{error or type(error).__name__}.") from None
    whole = trimesh.util.concatenate(parts) if parts else trimesh.Trimesh()
    if not (len(whole.faces) and whole.faces.max() < len(whole.vertices) and np.isfinite(whole.vertices).all()):
        raise _Unreadable("it is damaged, or has no triangles.")
    vertices = whole.vertices[:, [0, 2, 1]] * (1, -1, 1) if suffix in (".glb", ".gltf") else whole.vertices
    return np.asarray(vertices), np.asarray(whole.faces), list(others.values())
