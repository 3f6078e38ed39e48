"""One small change to the settings that might clear a block. `preflight fix` tries these."""

from collections.abc import Callable, Mapping
from pathlib import Path

from preflight_tui.common.record import Record
from preflight_tui.manifest.settings import Role, Settings

RoleChange = Callable[[Role], Role]


class Grant(Record):
    name: str
    """How the operator and the report refer to it."""
    effect: str
    """What it lets the agent do, in plain words. It starts with a verb, so that it can follow "It can then"."""
    change_role: RoleChange | None = None
    """It must return an equal role if that already has the change."""
    pass_env: str | None = None
    link: str | None = None
    opens: tuple[Path, ...] = ()
    """The files and folders that it opens to the agent or the copy. `fixing.candidates` judges them."""
    needs_consent: bool = False
    """Whether the operator must choose it by name before it is even tried."""
    warning: str = ""
    may_harm: bool = False
    """Whether it also takes something away, as an empty cache does, so that it could spoil a trial of the others."""
    is_guess: bool = False
    """Whether nothing in the failure points to it. A guess is not offered.

    It is tried if the operator names it or, unless it needs consent, once the check has passed outside the agent.
    """

    def applied_to(self, settings: Settings, role: str | None) -> Settings:
        if self.change_role and role:
            settings = settings.but(workers=settings.workers | {role: self.change_role(settings.workers[role])})
        if self.pass_env and self.pass_env not in settings.pass_env:
            settings = settings.but(pass_env=[*settings.pass_env, self.pass_env])
        if self.link and self.link not in settings.link:
            settings = settings.but(link=[*settings.link, self.link])
        return settings


def setting_variables(values: Mapping[str, str]) -> RoleChange:
    return lambda role: role.but(env={**role.env, **values})
