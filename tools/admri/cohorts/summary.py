"""What became of a download's scans, for people to read."""

from collections import Counter

import pandas as pd

from admri.cohorts.importing import Imported
from admri.cohorts.people import person_key
from admri.cohorts.problems import a_few
from admri.cohorts.records import Reason, Scan


def summarise(imported: Imported) -> str:
    """Return the flow table, and the balance of age and sex by class."""
    parts = [f"{imported.title} in {imported.folder}", _flow(imported)]
    if imported.kept:
        parts.append(_balance(imported.kept, imported.settings.label_column))
        parts.append(f"Labels from {a_few(sorted({scan.label_table for scan in imported.kept}))}.")
    if imported.splits:
        parts[-1] += f"\nSplits from {imported.splits}."
    return "\n\n".join(parts)


def _flow(imported: Imported) -> str:
    counts = Counter(scan.reason for scan in imported.scans)
    lines = [(len(imported.scans), "found")]
    for reason in filter(counts.get, Reason):
        note = ""
        if reason == Reason.OTHER_CLASS:
            others = Counter(scan.detail for scan in imported.scans if scan.reason == reason)
            note = f" ({a_few([f'{name}: {count:,}' for name, count in others.most_common()])})"
        lines.append((counts[reason], f"excluded: {reason}{note}"))
    lines.append((len(imported.kept), "kept"))
    return "\n".join(f"{count:>8,}  {text}" for count, text in lines)


def _balance(scans: list[Scan], label_column: str) -> str:
    rows = [(getattr(scan, label_column), person_key(scan.subject), scan.age, scan.sex) for scan in scans]
    frame = pd.DataFrame(rows, columns=["label", "person", "age", "sex"]).astype({"age": float})
    lines = [f"{'':8}{'scans':>8}{'people':>8}{'female':>8}{'male':>8}  age, mean ± SD (range)"]
    for label, group in frame.groupby("label"):
        sexes, ages = group.drop_duplicates("person")["sex"], group["age"].dropna()
        counts = (len(group), len(sexes), (sexes == "F").sum(), (sexes == "M").sum())
        spread = f" ± {ages.std():.1f} ({ages.min():.0f} to {ages.max():.0f})" if len(ages) > 1 else ""
        age = f"{ages.mean():.1f}{spread}" if len(ages) else "not given"
        lines.append(f"{label:>8}{''.join(f'{count:>8,}' for count in counts)}  {age}")
    return "\n".join(lines)
