"""Sentences that count what was left out."""


def were(count: int, noun: str, fate: str) -> list[str]:
    """Such as "3 annotations were left out as crowds.", or no sentence for a count of 0."""
    return [f"{count:,} {noun}{' was' if count == 1 else 's were'} {fate}."] if count else []
