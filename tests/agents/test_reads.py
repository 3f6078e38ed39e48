import re
import struct
import zlib

from tests.support.workers import prober, supervising


def _chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


PNG = (
    b"\x89PNG\r\n\x1a\n"
    + _chunk(b"IHDR", struct.pack(">IIBBBBB", 1, 1, 8, 0, 0, 0, 0))
    + _chunk(b"IDAT", zlib.compress(b"\0\x80"))
    + _chunk(b"IEND", b"")
)
FILES = {
    "pages.txt": "\ufeff" + ("é" * 900 + "😀\r\n") * 40,
    "shot.png": PNG,
    "line.txt": "😀" * 1001,
    "font.woff2": b"wOF2\0\0\1",
    "site.env": "A=1",
}


def faults(agents, line, **fields):
    files = {name: agents.write(name, content) for name, content in FILES.items()}
    worker, found = prober(agents, line, **fields), {}
    with supervising(agents) as supervisor, worker.started(supervisor):
        found.update(worker.read({"gone.txt": agents.root / "gone.txt"} | files, supervisor, 2))
    assert found.keys() == {"gone.txt", *FILES}
    assert re.search("No such file|does not exist|File not found", found.pop("gone.txt"))
    return {name: fault for name, fault in found.items() if fault}


def test_codex_reads_every_byte(agents):
    assert faults(agents, "codex exec", probe="helper") == {}


def test_codex_cannot_read_what_its_profile_hides(agents):
    rules = f'":root" = "read"\n"{agents.root}/shot.png" = "none"\n'
    agents.codex_config(f'default_permissions = "mine"\n[permissions.mine.filesystem]\n{rules}')
    assert faults(agents, "codex exec", probe="helper").keys() == {"shot.png"}


def test_opencode_reads_without_bash_and_says_what_it_cannot(agents):
    agents.opencode_config(permission={"bash": "deny"})
    found = faults(agents, "opencode run", probe="helper")
    assert found.keys() == {"line.txt", "font.woff2", "site.env"}
    assert "2000 characters" in found["line.txt"]
    assert "binary" in found["font.woff2"]
    assert "read *.env is ask" in found["site.env"]


def test_claude_reads_without_bash_and_says_what_it_cannot(agents, monkeypatch):
    monkeypatch.setitem(FILES, "huge.txt", "many words, on a line\n" * 100_000)
    agents.claude_config(permissions={"deny": ["Bash", "Read(*.env)"]})
    found = faults(agents, "claude -p", provider="claude")
    assert found.keys() == {"huge.txt", "font.woff2", "site.env"}
    assert "binary" in found["font.woff2"]
    assert "denied by your permission settings" in found["site.env"]


def test_gemini_reads_without_a_shell_and_says_what_it_cannot(agents, monkeypatch):
    monkeypatch.setitem(FILES, "long.txt", "".join(f"line {number}\n" for number in range(4500)))
    agents.gemini_config()
    agents.write(".gitignore", "site.env\n")
    found = faults(agents, "gemini -p", provider="gemini")
    assert found.keys() == {"line.txt", "font.woff2", "site.env"}, found
    assert "2000 characters" in found["line.txt"]
    assert "binary" in found["font.woff2"]
    assert "respectGitIgnore" in found["site.env"]


def test_copilot_reads_text_without_bash_and_says_what_it_cannot(agents, monkeypatch):
    monkeypatch.setitem(FILES, "huge.txt", "many words, on a line\n" * 40_000)
    monkeypatch.setitem(FILES, "font.woff2", b"wOF2\0\0\xff")
    monkeypatch.setitem(FILES, "wide.svg", "x" * 70_000)
    agents.copilot_config()
    found = faults(agents, "copilot --excluded-tools bash -p", provider="copilot")
    assert found.keys() == {"shot.png", "font.woff2", "wide.svg"}
    assert "Break it" in found["wide.svg"]
    assert "Give this role to an agent that proves images" in found["shot.png"]
    assert "binary" in found["font.woff2"]
