"""The microbial GA as Shepherd (2021) describes it: two mutants compete, and the winner overwrites the loser."""

import numpy as np

from toddle.core.arrays import Floats, Integers
from toddle.core.validation import Model
from toddle.search.base import Population, Scale, Searcher, Start
from toddle.search.state import fields


class MicrobialSettings(Model):
    population: Population = 20
    sigma: Scale = 0.2
    limit: Scale = 4.0


class Microbial(Searcher):
    Settings = MicrobialSettings
    step_settings = ("sigma",)
    checkpoint_fields = Searcher.checkpoint_fields | fields("bounds", "population", "scores", "rivals", "tried")

    def __init__(self, start: Start, settings: MicrobialSettings | None = None) -> None:
        super().__init__(start, settings)
        count, limit = self.settings.population, self.settings.limit
        if start.origin is None:
            self.bounds = np.full(start.size, limit)
            self.population = np.clip(self.guess(count), -self.bounds, self.bounds)
        else:
            # Clipping a trained policy's larger weights would make it another policy.
            self.bounds = np.maximum(limit, np.abs(start.origin), dtype=float)
            self.population = self.mutate(np.broadcast_to(start.origin, (count, start.size)))
            self.population[0] = start.origin
        self.scores = np.full(count, np.nan)
        self.rivals = np.zeros(2, int)
        self.tried: Floats = np.zeros((2, start.size))

    def ask(self) -> Floats:
        self.rivals = self.draw_rivals(len(self.population) - 1)
        self.tried = self.mutate(self.population.take(self.rivals, axis=0))
        return self.tried

    def tell(self, scores: Floats) -> None:
        """Settle the tournament. A tie goes to the second."""
        winner = 0 if scores[0] > scores[1] else 1
        loser = self.rivals[1 - winner]
        self.population[loser], self.scores[loser] = self.tried[winner], scores[winner]

    def members(self) -> tuple[Floats, Floats]:
        return self.population, self.scores

    def draw_rivals(self, reach: int) -> Integers:
        """Return the indices of any member, and of one of the `reach` that follow it round the ring."""
        count = len(self.population)
        first = int(self.random.random() * count)
        return np.array([first, (first + 1 + int(self.random.random() * reach)) % count])

    def mutate(self, genomes: Floats) -> Floats:
        mutants = genomes + self.settings.sigma * self.noise(len(genomes))
        return np.minimum(np.maximum(mutants, -self.bounds), self.bounds)
