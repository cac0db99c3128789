"""Which of a task's measures of shift are large enough to warn of, and in what words."""

_ALERTS = {
    "observed_count": (0.25, "The mean count of values in a row has changed by {:+.0%}."),
    "exposure": (0.2, "What is observed has shifted by {:.0%}."),
    "unknown_ids": (0.1, "The champion does not know an id or category in {:.0%} of the new rows."),
}


def alerts(moved: dict[str, float]) -> list[str]:
    found = ((_ALERTS[name], size) for name, size in moved.items())
    return [text.format(size) for (limit, text), size in found if abs(size) > limit]
