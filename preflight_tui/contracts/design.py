"""What a visual task's manifest must cover: every exported case, pinned, and with a browser check."""

from collections import Counter
from collections.abc import Iterator

from preflight_tui.common.status import Blocker, Phase
from preflight_tui.common.text import listed
from preflight_tui.contracts.frames import frames
from preflight_tui.manifest.definition import Definition
from preflight_tui.manifest.design import Export
from preflight_tui.manifest.settings import figma_target


def coverage_blockers(definition: Definition, export: Export) -> Iterator[Blocker]:
    """The export has the frame that the task names, and the manifest has each exported case once."""
    if definition.settings.figma:
        key, node = figma_target(definition.settings.figma)
        if not any(file.key == key and node in (None, *file.nodes) for file in export.files):
            wanted = f"node {node} of file {key}" if node else f"file {key}"
            yield Blocker(reason=f"figma: {wanted} was not exported", recovery="Export it, pin it and approve.")
    listed_cases = Counter(case.id for case in definition.manifest.design.cases) if definition.manifest.design else {}
    exported = [case.id for case in export.cases]
    for name in dict.fromkeys([*exported, *listed_cases]):
        times = listed_cases.get(name, 0)
        if name not in exported or times != 1:
            fault = "was not exported" if name not in exported else "is repeated" if times else "is omitted"
            recovery = "List each exported case exactly once in design.cases, then approve."
            yield Blocker(reason=f"case {name}: design.cases: {fault}", recovery=recovery)


def pin_blockers(definition: Definition) -> Iterator[Blocker]:
    pinned = {pin.path for pin in definition.manifest.inputs}
    recovery = "Run `preflight pin --design`, then approve."
    if (design := definition.manifest.design) and design.manifest not in pinned:
        yield Blocker(reason=f"design.manifest: {design.manifest} is not in inputs", recovery=recovery)
    for frame in frames(definition):
        for field, paths in frame.to_pin.items():
            if loose := [path for path in paths if path not in pinned]:
                yield frame.blocker(field, f"not in inputs: {listed(loose)}", recovery)


def browser_blockers(definition: Definition, phase: Phase) -> Iterator[Blocker]:
    browsers = [check for check in definition.manifest.checks if check.is_browser]
    own = [check for check in browsers if check.phase == phase]
    borrows = phase == "planning" or (phase == "validate" and not own)
    for frame in frames(definition):
        if not any(map(frame.fits, browsers if borrows else own)):
            families = listed(sorted({font.family for font in frame.case.fonts}))
            yield frame.blocker(
                "browser check",
                f"none{'' if borrows else f' in {phase}'} has viewport {frame.exported.viewport}, "
                f"canvas {frame.case.canvas} and fonts {families}",
                "Add a check whose browser contract has those values, then approve.",
            )
    # A check stands for every case that it fits, and it can't load just the files of each where those differ.
    for check in own:
        served = [frame for frame in frames(definition) if frame.fits(check)]
        for frame in served[1:]:
            if set(frame.case.fonts) != set(served[0].case.fonts):
                yield frame.blocker(
                    "fonts",
                    f"are other files than those of case {served[0].case.id}, but check {check.id} stands for both",
                    "List the same files in both cases and in the browser config, then pin them and approve.",
                )
