"""What a run stores of how its engine was chosen, so that `resume` chooses alike."""

from pydantic import NonNegativeInt

from toddle.core.validation import Model


class AuditResult(Model):
    """Whether a compiled copy of an environment agreed with the real one, on so many real episodes."""

    episodes: NonNegativeInt
    agrees: bool


class EngineChoice(Model):
    automatic: bool = False
    """Whether the user left the engine to toddle, which may then change it."""
    default_budget: bool = False
    """Whether toddle chose the budget to suit the engine, so that another engine needs another budget."""
    reason: str | None = None
    """Why no faster engine was taken."""
    failed_audit: AuditResult | None = None
    """The audit that moved the run to the real environment."""

    @property
    def may_fall_back(self) -> bool:
        """Whether a failed audit moves the run to the real environment, instead of ending it."""
        return self.automatic and self.failed_audit is None
