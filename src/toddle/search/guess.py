"""Random weight guessing (Schmidhuber, Hochreiter and Bengio 2001): the searcher that ignores what it is told."""

from toddle.core.arrays import Floats
from toddle.core.validation import Model
from toddle.search.base import Searcher, Size, growth


class GuessSettings(Model):
    population: Size | None = None


class Guess(Searcher):
    Settings = GuessSettings
    takes_origin = False

    def ask(self) -> Floats:
        return self.guess(self.next_count())

    def tell(self, scores: Floats) -> None:
        pass

    def next_count(self) -> int:
        return self.settings.population or self.grown_count(20, growth(self.guessed, 1000))
