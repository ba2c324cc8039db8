"""Checking a report: that its page is as it was written, and that its facts are still so."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from html import unescape
from typing import TYPE_CHECKING

from workbench.errors import listing
from workbench.figures.style import shortened
from workbench.files import PathLike
from workbench.measure.single import Subject
from workbench.report import page, provenance, remaking
from workbench.report.brief import FORMAT_VERSION
from workbench.report.facts import Fact
from workbench.report.page import Page, Shown

if TYPE_CHECKING:
    from workbench.study import Study

PRINTED = 30


@dataclass(repr=False)
class Verification:
    name: str
    matched: int = 0
    """The figures and hashes that were computed again, and came out within tolerance."""
    differences: list[str] = field(default_factory=list)
    close: list[str] = field(default_factory=list)
    """Within tolerance, though they read differently here."""
    unchecked: list[str] = field(default_factory=list)
    """What needs more than the data and the two models."""

    @property
    def ok(self) -> bool:
        return not self.differences

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        lines = [
            f"{self.name} is verified: the page is as it was written, and {self.matched:,} "
            "figures and hashes were computed again."
            if self.ok
            else f"{self.name} is NOT verified; {self.matched:,} figures and hashes match."
        ]
        parts = {
            "Differs": self.differences,
            "Within tolerance": self.close,
            "Not checked": self.unchecked,
        }
        for title, found in parts.items():
            lines += [f"{title}: {one}" for one in found[:PRINTED]]
            lines += [f"{title}: {len(found) - PRINTED:,} more."] * (len(found) > PRINTED)
        # A report may come from anyone, and must not steer the terminal.
        return "\n".join("".join(filter(str.isprintable, line)) for line in lines)


def verify(
    study: "Study", written: Page, exported: PathLike | None = None, image: Subject | None = None
) -> Verification:
    """`study` must have been made without the cache."""
    result, audit = (
        Verification(written.file.name),
        remaking.remade(study, written, exported, image),
    )
    misread = [one for one in written.facts if not _reads_as_recorded(one)]
    result.differences += [
        f"{one.fact.name} was edited in the page, to {one.text!r}." for one in misread
    ]
    result.differences += _edits(written, {one.line for one in misread})
    result.differences += _changed_images(written, study)

    fresh, lacking = audit.rendered()[1].shown, remaking.lacking(audit)
    shown = list(dict.fromkeys(one.fact for one in written.facts if _is_readable(one.fact)))
    found: list[tuple[str, str]] = []
    for fact in shown:
        ours = fresh.get(fact.name, [])
        if not (fitting := [one for one in ours if one.allows(fact, one.slack)]):
            here = f"is {_spoken(ours[0])}" if ours else "is not found"
            found.append(
                (fact.name, f"{fact.name} is {_spoken(fact)} in the report, and {here} here.")
            )
            continue
        result.matched += 1
        if all(one.text != fact.text for one in fitting):
            result.close.append(
                f"{fact.name} is {fact.text} in the report, and {fitting[0].text} here."
            )
    if written.brief.format_version == FORMAT_VERSION:
        absent = fresh.keys() - {one.fact.name for one in written.facts}
        found += [(name, f"{name} is missing from the report.") for name in sorted(absent)]

    # The seed and the hashes come first, since they explain the rest.
    found.sort(key=lambda pair: (pair[0] != "the seed", "SHA-256" not in pair[0]))
    for name, difference in found:
        reason = next((why for start, why in lacking.items() if name.startswith(start)), None)
        (result.unchecked if reason else result.differences).append(reason or difference)
    result.unchecked = list(dict.fromkeys(result.unchecked))
    return result


def _is_readable(fact: Fact) -> bool:
    try:
        return fact.allows(fact, 0)
    except (ValueError, LookupError, TypeError):
        return False


def _reads_as_recorded(one: Shown) -> bool:
    return _is_readable(one.fact) and one.text == one.fact.text


def _spoken(fact: Fact) -> str:
    return "a chart of other values" if fact.kind == "chart" else fact.text


def _edits(written: Page, known: set[int]) -> Iterator[str]:
    """The lines that the seal doesn't match, but for those that are `known` to be edited."""
    if not written.seal:
        yield "The page's seal is missing, so it was edited or saved by another program."
        return
    lines = written.text.split("\n")
    matcher = SequenceMatcher(None, written.seal, page.line_hashes(written.text))
    for change, _, _, start, end in matcher.get_opcodes():
        if change == "delete":
            yield f"Something was removed from the page before line {start + 1}."
        elif change != "equal":
            for number in sorted(set(range(start, end)) - known):
                yield f"Line {number + 1} of the page was edited: {_gist(lines[number])}."


def _gist(line: str) -> str:
    if picture := re.search(r'<img [^>]*alt="([^"]*)"', line):
        return f"the picture {unescape(picture[1])!r}"
    if chart := re.search(r'data-name="([^"]*)" data-kind="chart"', line):
        return unescape(chart[1])
    text = " ".join(unescape(re.sub("<[^<>]*>", " ", line[:10_000])).split())
    return repr(shortened(text or line.strip(), 160))


def _changed_images(written: Page, study: "Study") -> Iterator[str]:
    sets = provenance.sets_of(study.data)
    for name, listed in written.brief.images.items():
        before = Counter(re.findall("." * provenance.SHORT, listed))
        now = {provenance.short_digest(one): one.name for one in sets.get(name, ())}
        if new := [path for short, path in now.items() if short not in before]:
            yield f"These {name} images are new, or changed in content or label: {listing(new)}."
        if gone := before.keys() - now.keys():
            yield f"{len(gone):,} of the report's {name} images are not here as they were."
