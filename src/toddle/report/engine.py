"""What a page says of the engine that played a run: why it was no faster, and how it was audited."""

from toddle.analysis.wording import counted, one_line
from toddle.report.page import Note
from toddle.runs.engine_choice import AuditResult


def engine_note(reason: str | None, audit: AuditResult | None) -> str | Note | None:
    if audit and audit.agrees:
        return (
            f"The search played a compiled copy of the environment, which agreed with the real one in an audit of "
            f"{counted(audit.episodes, 'episode')}. Champions and baselines were scored on the real environment."
        )
    if audit:
        return Note(
            "A compiled copy of the environment failed its audit, so its results were discarded, and all of these "
            f"come from the real environment. {one_line(reason or '')}"
        )
    return reason and f"Why no faster engine played it: {one_line(reason)}"
