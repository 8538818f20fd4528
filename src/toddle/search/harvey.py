"""Harvey's microbial GA (2009): the loser of each tournament takes genes from the winner."""

import numpy as np

from toddle.core.arrays import Floats
from toddle.search.base import Share, Size
from toddle.search.microbial import Microbial, MicrobialSettings


class HarveySettings(MicrobialSettings):
    neighbourhood: Size = 5
    crossover: Share = 0.5


class Harvey(Microbial):
    Settings = HarveySettings

    def ask(self) -> Floats:
        self.rivals = self.draw_rivals(min(self.settings.neighbourhood, len(self.population) - 1))
        self.tried = self.population[self.rivals]
        return self.tried

    def tell(self, scores: Floats) -> None:
        """Settle the tournament. The winner is untouched, and a tie goes to the second."""
        loser, winner = self.rivals[np.argsort(scores, kind="stable")]
        infected = self.random.random(self.start.size) < self.settings.crossover
        child = np.where(infected, self.population[winner], self.population[loser])
        self.population[loser] = self.mutate(child[None])[0]
        self.scores[winner], self.scores[loser] = scores.max(), np.nan
