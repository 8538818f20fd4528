"""More templates for `grammar.py`: loops that stay loops, lists that grow, the objects in them, and large arrays.

`$list` is a list of whole numbers that may have other names, `$shot` a `Shot` that may be held elsewhere, `$shots` a
list of those, `$pair` a tuple, `$big` a new array of 24 floats, `$map` a new array of 5 by 6 whole numbers,
and `$some` an array of floats whose length varies. A list grows only while it is short, so that a loop which
lengthens its own list ends.
"""

MODULE = """
class Shot:
    def __init__(self, x, speed=1):
        self.x, self.speed, self.hot = x % 9, speed % 3, False

    def move(self):
        self.x = (self.x + self.speed) % 11
        return self.x > 6

def mixed(numbers):
    total = 0
    for number in numbers:
        total = (3 * total + int(number)) % 101
    return total

def first_shot(shots, x):
    for shot in shots:
        if shot.x > x:
            return shot
    return None

def settled(k):
    turns = 0
    while k > 1:
        k, turns = k // 2 if k % 2 == 0 else k - 1, turns + 1
        if turns == 5:
            return -1
    return turns
"""
LOCALS = "own, ours, shot, pair, y = [], [Shot(t)], Shot(a), (0, 1), 0"
SHOWN_LOCALS = " + y + 10 * shot.x + 100 * mixed(own)"

STATE = {
    "log": ("[]", "mixed(self.log)"),
    "deck": ("list(range(20))", "mixed(self.deck)"),
    "history": ("[]", "len(self.history)"),
    "trail": ("[(0, 0)]", "mixed([p + 2 * q for p, q in self.trail])"),
    "cars": ("[[k, 1] for k in range(5)]", "mixed([car[0] + 2 * car[1] for car in self.cars])"),
    "fish": ("[]", "mixed([fish[0] + 2 * fish[1] for fish in self.fish])"),
    "slots": ("[None] * 6", "mixed([7 if slot is None else slot[0] for slot in self.slots])"),
    "jobs": ("[]", "mixed([job['left'] for job in self.jobs])"),
    "shots": ("[]", "mixed([shot.x + shot.speed + shot.hot for shot in self.shots])"),
    "fleet": ("[Shot(k, k) for k in range(5)]", "mixed([shot.x + shot.hot for shot in self.fleet])"),
    "best": ("Shot(3)", "self.best.x"),
    "piles": ("[[], [1]]", "mixed(self.piles[0]), mixed(self.piles[1])"),
    "cells": ("[[0] * 5 for _ in range(4)]", "mixed([mixed(row) for row in self.cells])"),
    "window": ("deque(maxlen=5)", "mixed(self.window)"),
    "line": ("deque([2])", "mixed(self.line)"),
    "visited": ("set()", "len(self.visited)"),
    "prices": ("[0.5]", "sum(self.prices)"),
    "field": ("np.arange(24) / 8", "self.field.sum()"),
    "map": ("np.zeros((5, 6), int)", "mixed(self.map.ravel())"),
    "lit": ("np.zeros((5, 6), bool)", "self.lit.sum()"),
}

TEMPLATES = {
    "i": r"""
        y ¦ shot.x ¦ pair[0] ¦ len(own) ¦ len(self.history) ¦ len($list) ¦ mixed($list) ¦ mixed($l) ¦ sum($list)
        ($list or [3])[$i % 2 - 1] ¦ max($list, default=0) ¦ $list.count($i) ¦ first_above($list, $i) ¦ settled($i % 40)
        $shot.x ¦ len($shots) ¦ sum(s.x for s in $shots) ¦ sum([s.move() for s in $shots]) ¦ $pair[$i % 2]
        next((s.x for s in $shots if $c), -1) ¦ self.cars[$i % 5][$i % 2] ¦ self.cells[$i % 4][$i % 5]
        int(self.map[$i % 5, $i % 6]) ¦ int($map.sum()) ¦ int($map.argmax()) ¦ int($map[$i % 5].max())
        mixed($map[:, a])
        int(np.count_nonzero($map)) ¦ int($big.argmin()) ¦ int($map.sum(axis=$axis)[$i % 5]) ¦ int(self.lit[:, a].sum())
        len(np.flatnonzero(self.lit)) ¦ (self.history[-1] if self.history else 0) ¦ mixed(self.history[-3:])
        mixed(self.window) ¦ (self.line[$i % len(self.line)] if self.line else 0) ¦ min(self.visited, default=(0, 0))[1]
        sum(random.randrange(3) for _ in range($i % 7)) ¦ (random.choice($list + [1]))
        int(self.map[a : a + 2, 1:4].sum()) ¦ len($some) ¦ mixed($some) ¦ int($map[: $i % 6, $i % 3 :].sum())
        int($map[max(0, $i - 1) : $i + 2].sum()) ¦ int(np.argmax(b) if len(b := $some) else 0) ¦ int(($some > $f).sum())
        int(self.np_random.choice(b) if len(b := np.flatnonzero($map)) else 0) ¦ int(($map @ $map.T)[a, $i % 5])
    """,
    "f": r"""
        self.prices[-1] ¦ sum(self.prices) ¦ max(self.prices) ¦ float(np.mean(self.prices)) ¦ $big.sum() ¦ $big[$i % 24]
        $big.max() ¦ $big.mean() ¦ $big.std() ¦ $map.mean() ¦ $big.reshape(4, 6).sum(axis=$axis)[$i % 4]
        float($big.astype(np.float32).sum()) ¦ sum(k / 10 for k in $list) ¦ $some.sum() ¦ sum($some)
        (b.mean() + b.max() + b[-1] if len(b := $some) else 0.5) ¦ np.sort($big)[$i % 24] ¦ ($big / 3)[$i % 5 :].sum()
    """,
    "c": r"""
        shot.hot ¦ (y > 2) ¦ ($i in $list) ¦ ($pair in self.trail) ¦ ($pair in self.visited) ¦ ($shot is $shot)
        ($shot in $shots) ¦ $shot.move() ¦ bool($list) ¦ ($list == $list) ¦ any(s.hot for s in $shots)
        (first_shot($shots, $i) is None) ¦ (self.slots[$i % 6] is None) ¦ self.lit[$i % 5, $i % 6] ¦ ($map > $i).any()
        self.lit[$i % 5].all() ¦ np.array_equal($map, $map) ¦ ([$i % 9, 1] in self.cars)
    """,
    "l": r"""
        own[:] ¦ $list[:] ¦ $list[$i :] ¦ $list[-3:] ¦ $list[::-2] ¦ sorted($list) ¦ [s.x for s in $shots]
        list(self.line)
        list(range($i % 9)) ¦ [k for k in $list if $c] ¦ $map[$i % 5].tolist() ¦ [p for p, _ in self.trail]
    """,
    "list": r"""
        own ¦ own ¦ self.log ¦ self.log ¦ self.deck ¦ self.piles[a % 2] ¦ self.piles[0]
        ($list if $c else $list)
    """,
    "shots": r"""
        ours ¦ self.shots ¦ self.shots ¦ self.fleet ¦ $shots[:] ¦ $shots[1:] ¦ [s for s in $shots if s.x != $i]
        ($shots if $c else $shots) ¦ sorted($shots, key=lambda s: s.x) ¦ ($shots + $shots)
    """,
    "shot": r"""
        shot ¦ shot ¦ self.best ¦ Shot(t, a) ¦ self.fleet[a] ¦ Shot($i, $i) ¦ self.fleet[$i % 5] ¦ copy.copy($shot)
        ($shots or [shot])[-1] ¦ (first_shot($shots, $i) or shot) ¦ max($shots, key=lambda s: s.x, default=shot)
        ($shot if $c else $shot)
    """,
    "pair": "pair ¦ (a, t % 3) ¦ self.trail[-1] ¦ ($i % 3, $i % 3) ¦ self.trail[$i % len(self.trail)]",
    "big": r"""
        self.field.copy() ¦ np.linspace(0, t, 24) ¦ (np.arange(24.0) * a) ¦ self.np_random.uniform(-1, 1, 24)
        ($big + $big) ¦ ($big * $f) ¦ np.clip($big, -1, $f) ¦ np.roll($big, $i) ¦ $big[::-1] ¦ np.cumsum($big)
        np.where($big > $f, $big, $f) ¦ ($big if $c else $big) ¦ ($map[1:].ravel() / 4) ¦ np.abs($big)
        np.concatenate([$big[5:], $big[:5]]) ¦ $big.reshape(4, 6).T.flatten()
    """,
    "map": r"""
        self.map.copy() ¦ self.lit.astype(int) ¦ np.full((5, 6), a) ¦ self.np_random.integers(3, size=(5, 6))
        (($map + $map) % 7) ¦ ($map * ($i % 3)) ¦ np.roll($map, $i, axis=$axis) ¦ $map[::-1] ¦ np.maximum($map, $map[a])
        np.where(self.lit, $map, $i % 9) ¦ ($map if $c else $map) ¦ np.flip($map, $axis) ¦ ($map - $map[:, :1])
    """,
    "some": r"""
        self.field[: a + t] ¦ np.array(self.prices) ¦ np.array(own, float) ¦ np.arange(24.0)[a : 3 * t]
        $big[$big > $f] ¦ $big[$i :] ¦ $big[: $i % 24] ¦ np.array($list, float) ¦ ($some * $f) ¦ np.abs($some)
        $some[1:] ¦ $some[::-1]
        ($map[$map > $i] / 2) ¦ (np.flatnonzero($map) / 2) ¦ (self.map[self.lit] / 2) ¦ np.clip($some, 0, $f)
        $big[np.flatnonzero($big > $f)] ¦ (np.argwhere($map == $i)[:, 1] / 2) ¦ $some.astype(int).astype(float)
    """,
    "most": "5 ¦ 9 ¦ 24",
    "statement": r"""
        y = $i % 9 ¦ y = (y + $i) % 50 ¦ y = (y + n) % 50 ¦ x += y ¦ pair = $pair ¦ shot = $shot ¦ own = $l
        own = $list
        ours = $shots ¦ self.history.append($i % 9) ¦ if len(b := $list) < $most: b.append($i % 9)
        if len(b := $list) < $most: b.append(n) ¦ if len(b := $list) < $most: b.insert($i, y)
        if b := $list: y = b.pop()
        if b := $list: y = b.pop($i % len(b)) ¦ if b := $list: del b[0] ¦ if b := $list: b[$i % len(b)] = $i % 9
        if n in (b := $list): b.remove(n) ¦ if len(b := $list) < $most: b += [a, y] ¦ $list.sort() ¦ $list.reverse()
        if $c: $list.clear() ¦ random.shuffle($list) ¦ self.log = $l[:9] ¦ self.log = self.log[1:] + [$i % 9]
        if t > 6: y = $list[$i % 3] ¦ self.piles.reverse() ¦ self.log, self.deck = self.deck, self.log
        if len(self.trail) < $most: self.trail.insert(0, $pair) ¦ if len(self.trail) > 1: pair = self.trail.pop()
        if len(self.trail) < $most: self.trail.append($pair) ¦ self.cars[$i % 5][$i % 2] = $i % 9
        self.cars[$i % 5] = [$i % 9, a] ¦ self.cars.append(self.cars.pop($i % 5)) ¦ self.cars.sort()
        if len(self.fish) < $most: self.fish.append([$i % 9, a]) ¦ self.fish = [f for f in self.fish if f[0] != $i]
        if len(self.fish) < $most: self.fish += [f := [y, a]]; f[1] = $i % 9 ¦ if self.fish: self.fish[-1][0] = $i % 9
        if self.fish: f = self.fish.pop(0); f[0] += 1; y = f[0] % 9 ¦ self.slots[$i % 6] = [$i % 9, a] if $c else None
        if slot := self.slots[$i % 6]: slot[0] = $i % 9 ¦ if len(self.jobs) < $most: self.jobs.append({'left': $i % 4})
        self.jobs = [job for job in self.jobs if job['left']] ¦ if self.jobs: self.jobs[0]['left'] = $i % 4
        if len(b := $shots) < $most: b.append(Shot($i, $i)) ¦ if len(self.shots) < $most: self.shots.append(Shot($i, a))
        if len(ours) < $most: ours.append($shot) ¦ if len(self.shots) < $most: self.shots.append(shot := Shot($i))
        if self.shots: shot = self.shots.pop($i % len(self.shots)) ¦ if shot in self.shots: self.shots.remove(shot)
        self.shots = [s for s in self.shots if not s.move()] ¦ $shot.x = $i % 9 ¦ $shot.hot = bool($c) ¦ shot.move()
        self.best = copy.copy($shot) ¦ self.best = $shot ¦ self.fleet[$i % 5] = Shot($i) ¦ self.fleet.reverse()
        self.fleet[a], self.fleet[4] = self.fleet[4], self.fleet[a] ¦ self.shots.sort(key=lambda s: s.x)
        self.cells[$i % 4][$i % 5] = $i % 9 ¦ self.cells = self.cells[1:] + [[a] * 5] ¦ self.window.append($i % 9)
        self.cells = [row[::-1] for row in self.cells] ¦ self.window.appendleft($i % 9)
        if len(self.line) < $most: self.line.append($i % 9) ¦ if self.line: y = self.line.popleft()
        self.visited.add($pair) ¦ self.visited.discard($pair) ¦ if len(self.prices) < $most: self.prices.append($f)
        if len(self.prices) < $most: self.prices.append($i % 9) ¦ self.field[$i % 24] = $f ¦ self.field = $big
        self.field *= 0.5 ¦ self.field[1:] = self.field[:-1] ¦ self.field[self.field > $f] = $f ¦ self.field += $big
        self.field[a : a + 20] = $f ¦ self.map[$i % 5, $i % 6] = $i % 9 ¦ self.map[$i % 5] = $map[a] ¦ self.map = $map
        self.map[:, $i % 6] += 1 ¦ self.map[self.lit] = $i % 9 ¦ self.map[...] = $map ¦ self.map[1:] = self.map[:-1]
        old = self.map.copy(); self.map[a, $i % 6] += 1; y = int(old[a].sum() % 9) ¦ self.lit = $map > $i
        old = self.map; self.map = $map; old[a] = 3; y = int(old.sum() % 9) ¦ self.lit[$i % 5, $i % 6] ^= True
        self.lit[:, a] = $c ¦ self.lit |= $map == $i ¦ self.np_random.shuffle(self.field)
        self.field[$i :] = $f ¦ self.map[: $i % 6, a:] += 1 ¦ self.map[$map > $i] -= 1 ¦ self.map[np.nonzero($map)] = y
        self.map[$i % 5] += $map[a] ¦ self.field[np.flatnonzero($big > $f)] *= 0.5 ¦ self.map[$i % 5, ::2] = y
        self.field[self.np_random.choice(24, 5, replace=False)] += 1 ¦ self.map[self.lit] = $map[self.lit]
    """,
    "compound": r"""
        for n in $list:\n$body ¦ for n in $list:\n$body\nelse:\n$block ¦ for y, n in enumerate($list):\n$body
        for n in reversed($list):\n$body ¦ for n, y in zip($list, $list):\n$body ¦ for n in range($i % 9):\n$body
        for n in range(7):\n$body ¦ for n in range($i % 9, $i % 3, -2):\n$body\nelse:\n$block
        for shot in $shots:\n$body ¦ for shot in $shots:\n    shot.move()\n$body ¦ for pair in self.trail:\n$body
        for shot in reversed(self.shots):\n    if shot.move(): self.shots.remove(shot)\n$body
        for car in self.cars:\n    car[0] = (car[0] + car[1] + $i) % 9\n$body ¦ for n in self.window:\n$body
        for fish in self.fish:\n    fish[0] = $i % 9\n    if $c: self.fish.remove(fish); continue\n$body
        for job in self.jobs:\n    job['left'] //= 2\n$body ¦ for row in self.cells:\n    row[$i % 5] = n % 9\n$body
        for n, slot in enumerate(self.slots):\n    if slot is None: continue\n    slot[0] = (slot[0] + 1) % 9\n$body
        for row in self.map:\n    y = int(row[a] % 9)\n$body ¦ for n in range(5):\n    self.map[n, $i % 6] = y\n$body
        for x in $some:\n$body ¦ for n, y in np.argwhere($map == $i):\n$body
        for x in self.prices:\n$body ¦ $k = $i % 9\nwhile $k > 0:\n    $k -= 1 + a\n$body\nelse:\n$block
        $k = 0\nwhile $k < 6 and $list:\n    $k += 1\n$body ¦ while random.random() < 0.6:\n$body
        $k = 0\nwhile $k < len(own) < 9:\n    $k += 1\n$body
    """,
}
