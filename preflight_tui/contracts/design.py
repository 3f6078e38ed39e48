"""What a visual task's manifest must cover: every exported case, pinned, and with a browser check."""

from collections import Counter
from collections.abc import Iterator

from preflight_tui.common.blockers import Blocker, Kind
from preflight_tui.common.status import Phase
from preflight_tui.common.text import listed
from preflight_tui.contracts.frames import file_artifacts, frames
from preflight_tui.manifest.definition import Definition
from preflight_tui.manifest.design import ExportV1
from preflight_tui.manifest.design_v2 import Export
from preflight_tui.manifest.settings import figma_target


def coverage_blockers(definition: Definition, export: Export) -> Iterator[Blocker]:
    """Checks that the export has the frame that the task names, and that the manifest lists each case once."""
    if definition.settings.figma and isinstance(export, ExportV1):  # version 2 has its nodes in its XML
        key, node = figma_target(definition.settings.figma)
        if not any(file.key == key and node in (None, *file.nodes) for file in export.files):
            wanted = f"node {node} of file {key}" if node else f"file {key}"
            yield Blocker(Kind.BAD_DESIGN, f"figma: {wanted} was not exported", "Export it, pin it and approve.")
    listed_cases = Counter(case.id for case in definition.manifest.design.cases) if definition.manifest.design else {}
    exported = [case.id for case in export.cases]
    for name in dict.fromkeys([*exported, *listed_cases]):
        if name not in exported:
            fault = "was not exported"
        elif name not in listed_cases:
            fault = "is omitted"
        elif listed_cases[name] > 1:
            fault = "is repeated"
        else:
            continue
        recovery = "List each exported case exactly once in design.cases, then approve."
        yield Blocker(Kind.BAD_DESIGN, f"case {name}: design.cases: {fault}", recovery)


def pin_blockers(definition: Definition) -> Iterator[Blocker]:
    """Checks that the export manifest and every file of each case are in the manifest's inputs."""
    pinned = {pin.path for pin in definition.manifest.inputs}
    recovery = "Run `preflight pin --design`, then approve."
    if (design := definition.manifest.design) and design.manifest not in pinned:
        yield Blocker(Kind.NOT_PINNED, f"design.manifest: {design.manifest} is not in inputs", recovery)
    if loose := [path for path in file_artifacts(definition) if path not in pinned]:
        yield Blocker(Kind.NOT_PINNED, f"design.manifest: files: not in inputs: {listed(loose)}", recovery)
    for frame in frames(definition):
        for field, paths in frame.to_pin.items():
            if loose := [path for path in paths if path not in pinned]:
                yield frame.blocker(field, f"not in inputs: {listed(loose)}", recovery)


def browser_blockers(definition: Definition, phase: Phase) -> Iterator[Blocker]:
    """Checks that each design case has a browser check with the same viewport, canvas and fonts."""
    browsers = [check for check in definition.manifest.checks if check.is_browser]
    own = [check for check in browsers if check.phase == phase]
    accepts_any_phase = phase == "planning" or (phase == "validate" and not own)
    candidates = browsers if accepts_any_phase else own
    subject = "none" if accepts_any_phase else f"none in {phase}"
    for frame in frames(definition):
        if not any(frame.fits(check) for check in candidates):
            families = listed(sorted({font.family for font in frame.case.fonts}))
            yield frame.blocker(
                "browser check",
                f"{subject} has viewport {frame.exported.viewport}, canvas {frame.case.canvas} and fonts {families}",
                "Add a check whose browser contract has those values, then approve.",
            )
    # A check must load exactly the font files of each case that it fits, so those cases must list the same files.
    for check in own:
        served = [frame for frame in frames(definition) if frame.fits(check)]
        for frame in served[1:]:
            if set(frame.case.fonts) != set(served[0].case.fonts):
                yield frame.blocker(
                    "fonts",
                    f"are other files than those of case {served[0].case.id}, but check {check.id} stands for both",
                    "List the same files in both cases and in the browser config, then pin them and approve.",
                )
