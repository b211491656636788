"""The report on a student, beside the original and the teacher."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import ClassVar, Self

from gtta.report.summary import Report

_ADVICE = {
    "helps": "Use the student",
    "unclear": "The student's gain is not proven",
    "refused": "Keep the original",
    "not measured": "The student's gain was not measured",
}


@dataclass(frozen=True, repr=False)
class DistillReport(Report):
    """`change` is the teacher's, and `student` the student's, both from the original."""

    heads: ClassVar[dict[str, str]] = {"plain": "original", "tta": "teacher", "student": "student"}

    refusal: str | None = None  # why a copy of the original was handed out in the student's place
    nearness: float | None = None  # its distance from the teacher ÷ the original's
    saved: Path | None = None

    @classmethod
    def of(cls, report: Report) -> Self:
        assert report.student
        why = f"on the validation inputs it changes the {report.metric} by {report.student}"
        own = {field.name: getattr(report, field.name) for field in fields(Report)}
        return cls(**own, refusal=None if report.student.gain > 0 else why)

    @property
    def verdict(self) -> str:
        """As a `Report`'s, but of the student. "refused" if the original was handed out."""
        if self.refusal:
            return "refused"
        return self.student.verdict if self.student else "not measured"

    @property
    def advice(self) -> str:
        return super().advice if self.trades and not self.refusal else _ADVICE[self.verdict]

    @property
    def summary(self) -> str:
        teacher = f" The teacher changes it by {self.change}." if self.change else ""
        if self.refusal:
            opening = "The student is no better, so you get a copy of the original"
            return f"{opening}: {self.refusal}.{teacher}"
        if self.student:
            doubt = ", which may be chance" * (self.student.verdict != "helps")
            change = f"changes the {self.metric} by {self.student}"
            return f"In one pass, the student {change}{doubt}.{self._traded}{teacher}"
        text = "The student's gain was not measured. That takes validation inputs."
        if self.nearness is not None:
            text += (
                f" On {self.inputs:,} inputs, its distance from the teacher is "
                f"{self.nearness:.0%} of the original's."
            )
        return text

    @property
    def usual_passes(self) -> float:
        return 1

    @property
    def cost(self) -> str:
        teacher = self.passes or self.plan.mixture.passes
        return f"Cost: 1 pass for each input, where the teacher takes {teacher:.3g}."

    def to_dict(self) -> dict[str, object]:
        student = self.student.to_dict() if self.student else None
        return super().to_dict() | {"student_change": student, "refusal": self.refusal}
