"""The variables that hold Copilot CLI to the endpoint."""

import re
from pathlib import Path

from preflight_tui.agents.copilot.credentials import TOKENS
from preflight_tui.agents.copilot.settings import Settings
from preflight_tui.agents.copilot.shell import IN_A_TOOL_CALL
from preflight_tui.agents.rehearsal.stage import Session
from preflight_tui.common.files import token
from preflight_tui.common.nested import dig

HIDDEN = re.compile(r"COPILOT_(?:PROVIDER|OTEL)_\w+|OTEL_EXPORTER_OTLP_\w+")
"""Variables that say where requests and telemetry go. Copilot CLI keeps these from its commands."""

_OTHER_ROUTES = ("COPILOT_ENABLE_ALT_PROVIDERS", "COPILOT_AGENT_MODEL", "COPILOT_AUTO_TIER")
_ANY_MODEL = "rehearsal"
_ROOM_IN_TOKENS = "1000000000"


def pinned(stage: Session, settings: Settings, home: Path, shell: Path) -> dict[str, str | None]:
    """Offline, Copilot CLI neither logs in nor calls GitHub. The variable of a provider outranks any list of them."""
    listed_model = settings.listed_model
    model = dig(listed_model, str, "modelId") or dig(listed_model, str, "id") or settings.model or _ANY_MODEL
    providers = stage.folder / "providers.json"
    providers.write_text('{"providers": [], "models": []}')
    return {
        **dict.fromkeys([*filter(HIDDEN.fullmatch, stage.environment), *_OTHER_ROUTES]),
        **{name: f"preflight-{token()}" for name in TOKENS if name in stage.environment},
        IN_A_TOOL_CALL: None,
        "COPILOT_OFFLINE": "true",
        "COPILOT_PROVIDER_BASE_URL": f"{stage.url}/v1",
        "COPILOT_PROVIDERS_CONFIG": str(providers),
        "COPILOT_MODEL": model,
        # The tools on offer follow this name.
        "COPILOT_PROVIDER_MODEL_ID": settings.variable("COPILOT_PROVIDER_MODEL_ID") or model,
        # For a model that it does not know, this spares it from summing up a conversation that has grown long.
        "COPILOT_PROVIDER_MAX_PROMPT_TOKENS": _ROOM_IN_TOKENS,
        "COPILOT_HOME": str(home),
        "COPILOT_BASH_PATH": str(shell),
    }
