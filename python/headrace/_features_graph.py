"""Features as values. The engine checks and hashes them, as the plain data of `graph_of`."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal, TypeAlias

from . import _core
from ._expression import Condition, where
from ._job import Options, given, listed
from .errors import UsageError

Names: TypeAlias = str | Sequence[str]
Filters: TypeAlias = "Condition | Sequence[Condition]"


@dataclass(frozen=True)
class FieldDep:
    """The fields of one parent that a field is computed from; by default all."""

    feature: Feature | str
    fields: Names | None = None

    def _plain(self) -> Options:
        return given({"feature": key_of(self.feature), "fields": listed(self.fields)})


@dataclass(frozen=True)
class Field:
    """A part of a feature that is versioned by itself. It need not be a column.

    Change `code_version` when the code that computes it changes. Without `deps`, each parent's
    `fields_mapping` says which of its fields this one depends on.
    """

    key: str = "default"
    _: KW_ONLY
    code_version: str | None = None
    deps: Literal["all"] | Sequence[FieldDep | Feature] | None = None

    def _plain(self) -> Options:
        deps: object = self.deps
        if self.deps is not None and not isinstance(self.deps, str):
            each = (d if isinstance(d, FieldDep) else FieldDep(d) for d in several(self.deps))
            deps = [dep._plain() for dep in each]
        return given({"key": self.key, "code_version": self.code_version, "deps": deps})


@dataclass(frozen=True)
class FeatureDep:
    """A parent, and how its rows reach the child.

    Args:
        rename: New names for its columns. Then `filters` keep rows, and `select` keeps columns.
        fields_mapping: Which of its fields a field without `deps` depends on: by "default" the one
            of the same name, else all; "suffix" also matches the end of a name; "all"; "none"; or
            the parent's fields for each of the child's.
        exclude_fields: Those that "default" and "suffix" leave out.
        lineage: One child row for each of the parent's, one for each group of them by the columns
            `on`, or many for each, which share the columns `on`.
        optional: A sample need not have a row in this parent.
    """

    feature: Feature
    _: KW_ONLY
    rename: Mapping[str, str] | None = None
    select: Names | None = None
    filters: Filters | None = None
    fields_mapping: Literal["default", "suffix", "all", "none"] | Mapping[str, Names] = "default"
    exclude_fields: Names | None = None
    lineage: Literal["identity", "aggregation", "expansion"] = "identity"
    on: Names | None = None
    optional: bool = False

    def _plain(self) -> Options:
        return given(
            {
                "feature": self.feature.key,
                "rename": None if self.rename is None else dict(self.rename),
                "select": listed(self.select),
                "filters": conditions(self.filters),
                "fields_mapping": given(self._mapping()),
                "lineage": given({"type": self.lineage, "on": listed(self.on)}),
                "optional": self.optional,
            }
        )

    def _mapping(self) -> Options:
        how, excluded = self.fields_mapping, {"exclude_fields": listed(self.exclude_fields)}
        if isinstance(how, Mapping):
            mapping = {name: listed(fields) for name, fields in how.items()}
            return {"type": "specific", "mapping": mapping, **excluded}
        if how == "suffix":
            return {"type": "default", "match_suffix": True, **excluded}
        return {"type": how, **excluded}


@dataclass(frozen=True, eq=False, repr=False)
class Feature:
    """A table of samples, whose rows are computed from those of `deps`. A root has none.

    `version` is a hash of the code versions of its fields and of all fields upstream of them.
    """

    key: str
    id_columns: Names
    _: KW_ONLY
    fields: Sequence[Field | str] = (Field(),)
    deps: Sequence[FeatureDep | Feature] = ()
    version: str = field(init=False)
    _graph: tuple[Options, ...] = field(init=False)

    def __post_init__(self) -> None:
        deps = [d if isinstance(d, FeatureDep) else FeatureDep(d) for d in several(self.deps)]
        fields = [f if isinstance(f, Field) else Field(f) for f in several(self.fields)]
        upstream = graph_of(dep.feature for dep in deps)
        own = {
            "key": self.key,
            "id_columns": listed(self.id_columns),
            "fields": [each._plain() for each in fields],
            "deps": [dep._plain() for dep in deps],
        }
        graph = (*upstream, own)
        object.__setattr__(self, "_graph", graph)
        object.__setattr__(self, "version", _core.feature_version(json.dumps(graph), self.key))

    def __repr__(self) -> str:
        return f"Feature({self.key!r}, version={self.version[:8]!r})"


def key_of(feature: Feature | str) -> str:
    if not isinstance(feature, Feature | str):
        raise UsageError(f"a feature is an hr.Feature or a key, not a {type(feature).__qualname__}")
    return feature if isinstance(feature, str) else feature.key


def graph_of(features: Iterable[Feature]) -> list[Options]:
    """These and all upstream of them, parents first, and each definition once."""
    graph: list[Options] = []
    for feature in features:
        if not isinstance(feature, Feature):
            raise UsageError(f"{feature!r} is no definition; give the hr.Feature itself")
        graph += [definition for definition in feature._graph if definition not in graph]
    return graph


def conditions(filters: Filters | None) -> list[object] | None:
    return None if filters is None else [where(each) for each in several(filters)]


def several(values: object) -> Sequence[Any]:
    """A list stays one, and anything else is the only item of one."""
    return values if isinstance(values, list | tuple) else [values]
