"""pygame's `Rect`, written out in Python. `self` is a real one, whose `x`, `y`, `w` and `h` are in the heap."""

from typing import Any


def _whole_numbers(arguments: Any, count: int) -> list[int]:
    """pygame takes numbers one by one, in pairs or in one sequence, and cuts off their fractions."""
    if len(arguments) == 1:
        return _whole_numbers(arguments[0], count)
    if len(arguments) == count:
        return [int(arguments[place]) for place in range(count)]
    assert len(arguments) == 2, "a Rect was given the wrong number of values"
    return _whole_numbers(arguments[0], 2) + _whole_numbers(arguments[1], 2)


def _edges(*arguments: Any) -> tuple[int, int, int, int]:
    """Return the left, top, right and bottom. Releases of pygame differ on negative sizes."""
    x, y, w, h = _whole_numbers(arguments, 4)
    assert (w >= 0) & (h >= 0), "a Rect had a negative size"
    return x, y, x + w, y + h


def _quotient(a: int, b: int) -> int:
    """Divide as C does. A float holds the quotient of such small numbers closely enough."""
    return int(a / b)


def _along(start: str, size: str, halves: int) -> property:
    """Return the coordinate that lies so many halves of the size from the start. Setting it moves the rectangle."""

    def offset(self: Any) -> int:
        return _quotient(getattr(self, size), 2) if halves == 1 else getattr(self, size) if halves else 0

    return property(
        lambda self: getattr(self, start) + offset(self),
        lambda self, value: setattr(self, start, int(value) - offset(self)),
    )


def _alias(name: str) -> property:
    return property(lambda self: getattr(self, name), lambda self, value: setattr(self, name, value))


def _pair(first: str, second: str) -> property:
    def write(self: Any, values: Any) -> None:
        a, b = values
        setattr(self, first, a)
        setattr(self, second, b)

    return property(lambda self: (getattr(self, first), getattr(self, second)), write)


class Rect:
    left, centerx, right = (_along("x", "w", halves) for halves in range(3))
    top, centery, bottom = (_along("y", "h", halves) for halves in range(3))
    width, height, size = _alias("w"), _alias("h"), _pair("w", "h")
    topleft, midtop, topright = (_pair(across, "top") for across in ("left", "centerx", "right"))
    midleft, center, midright = (_pair(across, "centery") for across in ("left", "centerx", "right"))
    bottomleft, midbottom, bottomright = (_pair(across, "bottom") for across in ("left", "centerx", "right"))

    def __init__(self: Any, *arguments: Any) -> None:
        self.x, self.y, self.w, self.h = _whole_numbers(arguments, 4)

    def __len__(self) -> int:
        return 4

    def __getitem__(self: Any, place: int) -> Any:
        return [self.x, self.y, self.w, self.h][place]

    def __bool__(self: Any) -> bool:
        return bool((self.w != 0) & (self.h != 0))

    def copy(self: Any) -> Any:
        return type(self)(self)

    def move(self: Any, *by: Any) -> Any:
        (moved := self.copy()).move_ip(*by)
        return moved

    def move_ip(self: Any, *by: Any) -> None:
        x, y = _whole_numbers(by, 2)
        self.x, self.y = self.x + x, self.y + y

    def inflate(self: Any, *by: Any) -> Any:
        x, y = _whole_numbers(by, 2)
        return type(self)(self.x - _quotient(x, 2), self.y - _quotient(y, 2), self.w + x, self.h + y)

    def clamp_ip(self: Any, *other: Any) -> None:
        def clamped(start: int, size: int, low: int, high: int) -> int:
            return low + (high - low) // 2 - size // 2 if size >= high - low else min(max(start, low), high - size)

        (x, y, _, _), (left, top, right, bottom) = _edges(self), _edges(*other)
        self.x, self.y = clamped(x, self.w, left, right), clamped(y, self.h, top, bottom)

    def collidepoint(self, *point: Any) -> bool:
        (left, top, right, bottom), (x, y) = _edges(self), _whole_numbers(point, 2)
        return (left <= x) & (x < right) & (top <= y) & (y < bottom)

    def colliderect(self, *other: Any) -> bool:
        a, b = _edges(self), _edges(*other)
        return (max(a[0], b[0]) < min(a[2], b[2])) & (max(a[1], b[1]) < min(a[3], b[3]))

    def collidelist(self, others: Any) -> int:
        return next((place for place, other in enumerate(others) if self.colliderect(other)), -1)

    def contains(self, *other: Any) -> bool:
        a, b = _edges(self), _edges(*other)
        return (a[0] <= b[0]) & (a[1] <= b[1]) & (b[2] <= a[2]) & (b[3] <= a[3]) & (b[0] < a[2]) & (b[1] < a[3])

    def clipline(self, *line: Any) -> Any:
        """Clip by Cohen and Sutherland's method, in whole numbers, as SDL does."""
        (left, top, right, bottom), (x1, y1, x2, y2) = _edges(self), _whole_numbers(line, 4)
        right, bottom = right - 1, bottom - 1

        def sides(x: int, y: int) -> int:
            return (y < top) + 2 * (y > bottom) + 4 * (x < left) + 8 * (x > right)

        if not self:
            return ()
        while True:
            first, second = sides(x1, y1), sides(x2, y2)
            if first & second:
                return ()
            if not (outside := first or second):
                return (x1, y1), (x2, y2)
            if outside & 3:
                y = top if outside & 1 else bottom
                x = x1 + _quotient((x2 - x1) * (y - y1), y2 - y1)
            else:
                x = left if outside & 4 else right
                y = y1 + _quotient((y2 - y1) * (x - x1), x2 - x1)
            x1, y1, x2, y2 = (x, y, x2, y2) if first else (x1, y1, x, y)
