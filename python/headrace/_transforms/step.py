"""The plug-in of a step {"type": "python_class"}."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from .._functions import Apply, Function, Wanted
from . import classes

if TYPE_CHECKING:
    from .runtime import Setting


@dataclass(frozen=True, eq=False)
class Transform(Function):
    config: Mapping[str, Any] = field(default_factory=dict, repr=False)
    secrets: tuple[str, ...] = ()
    """The keys of `config` whose values are never stored."""
    root: str = ""
    """The folder that the source's files share, with a slash at its end."""
    identity: str = ""
    setting: Setting | None = None
    """None once its runtime has started, which then sets the rest."""
    data_access_factory: Any = None
    shares_objects: bool = False
    """Its config holds objects of the runtime's, so the instance must live beside that."""
    shares_state: bool = False
    """Its runtime gave it more than plain values, such as an actor or a manager's set."""
    uses_ray: bool = False
    by_folder: bool = False

    @property
    def kind(self) -> type:
        assert isinstance(self.fn, type)
        return self.fn

    @property
    def sequential(self) -> bool:
        """Whether one instance sees all files, in order."""
        keeps = classes.flushes(self.kind) or getattr(self.kind, "stateful", False)
        return self.shares_objects or (bool(keeps) and (self.compute.most or 1) == 1)

    def step(self, index: int) -> dict[str, object]:
        identity = f"{self.identity}{'+' if self.sequential else ''}"
        return {"type": "python_class", "plugin": index, "identity": identity}

    def path_of(self, name: str) -> str:
        """The full path of a file that the source names."""
        is_root = "://" in self.root and self.root.endswith(f"/{name}/")
        return self.root[:-1] if is_root else self.root + name

    def traits(self) -> list[str]:
        by_folder = self.sequential and self.by_folder
        held = {"sequential": self.sequential, "by_folder": by_folder, "shares": self.shares_state}
        return [name for name, holds in held.items() if holds]

    def processes(self) -> int:
        """Even one instance gets a process, so that the job outlives its crash."""
        if self.shares_objects or self.uses_ray:
            return 0
        most = max(self.compute.processes(), 1)
        return 1 if self.sequential else most

    def start(self, wanted: Wanted) -> Apply:
        from .instance import Instance

        return Instance(self).answer
