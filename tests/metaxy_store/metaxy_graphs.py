"""Random graphs of features as plain data, and the same graph in Metaxy and in Headrace."""

from dataclasses import dataclass, field

import metaxy as mx
import pytest

import headrace as hr

MARKS = [
    pytest.mark.unsanitized,
    pytest.mark.filterwarnings("ignore:.*(without_files|metaxy_provenance)"),  # Metaxy's own
]
FIELDS = ["audio", "text", "text/fr", "fr", "text_a", "default"]


@dataclass
class Dep:
    parent: "Node"
    lineage: str = "identity"
    on: list | None = None
    optional: bool = False
    rename: dict | None = None
    select: list | None = None
    filters: list | None = None
    mapping: object = "default"
    exclude: list | None = None


@dataclass
class Node:
    key: str
    ids: list
    versions: dict
    """The code version of each field."""
    deps: list = field(default_factory=list)
    inputs: dict = field(default_factory=dict)
    """For a field with deps of its own: "all", or its fields by parent."""

    @property
    def column(self):
        return "of_" + self.key.replace("/", "_")

    @property
    def members(self):
        return [key.replace("/", "_") for key in self.versions]

    @property
    def expands(self):
        return any(dep.lineage == "expansion" for dep in self.deps)


def some(rng, items, most=3):
    return rng.sample(list(items), rng.randint(1, min(most, len(items))))


def random_graph(rng):
    def node(key, ids):
        return Node(key, ids, {name: rng.choice(["1", "v2", "é|"]) for name in some(rng, FIELDS)})

    nodes = [node("docs", ["doc"]), node("docs/parts", ["doc", "part"]), node("docs2", ["doc"])]
    for number in range(3):
        child = node(f"made/n{number}", rng.choice([["doc"], ["doc", "part"]]))
        parents = some(rng, nodes)
        child.deps = [random_dep(rng, child, parent, parents) for parent in parents]
        for name in child.versions:
            if rng.random() < 0.4:
                chosen = {p.key: some(rng, p.versions) for p in some(rng, parents)}
                child.inputs[name] = rng.choice(["all", chosen, chosen])
        nodes.append(child)
    return nodes


def random_dep(rng, child, parent, parents):
    dep, column = Dep(parent, optional=rng.random() < 0.35), parent.column
    with_parts = [each for each in parents if len(each.ids) == 2]
    if rng.random() < 0.3:
        dep.rename, column = {column: f"new_{column}"}, f"new_{column}"
    if len(parent.ids) > len(child.ids):
        dep.lineage, dep.on = "aggregation", rng.choice([None, ["doc"]])
    elif len(parent.ids) < len(child.ids) and not with_parts:
        dep.lineage, dep.on = "expansion", ["doc"]
    elif len(parent.ids) == 2 and parent is with_parts[0]:
        dep.optional &= len(with_parts) == len(parents)  # it gives the child's second id
    part = parent.ids[1:]
    joined_by_part = len(child.ids) == 2 and len(with_parts) == len(parents)
    if part and not joined_by_part and parent is not with_parts[0]:
        part = [f"part_{column}"]
        dep.rename = {**(dep.rename or {}), "part": part[0]}
    # Metaxy cannot join three whole parents: it names two columns metaxy_deleted_at_right.
    if rng.random() < 0.3 or parents.index(parent) == 2:
        dep.select = [column, *part]  # without its ids, Metaxy hashes a group in any order
    if rng.random() < 0.3:
        dep.filters = [
            rng.choice(["{} > 2", "NOT {} IN (1, 2, 3)", "{} IS NOT NULL"]).format(column)
        ]
    mapped = {name: some(rng, parent.versions) for name in child.versions}
    unmapped = [] if parent is parents[0] else ["none"]
    dep.mapping = rng.choice(["default", "default", "suffix", "all", mapped, *unmapped])
    if dep.mapping in ("default", "suffix") and len(parent.versions) > 1 and rng.random() < 0.3:
        dep.exclude = some(rng, parent.versions, 1)
    return dep


def in_metaxy(nodes):
    graph = mx.FeatureGraph()
    with graph.use():
        for node in nodes:
            fields = [
                mx.FieldSpec(key=key, code_version=version, deps=_field_deps(node.inputs.get(key)))
                for key, version in node.versions.items()
            ]
            deps = list(map(_feature_dep, node.deps))
            define(node.key, id_columns=node.ids, fields=fields, deps=deps)
    return graph


def define(key, **spec):
    """Adds a feature to the active graph."""

    class Feature(mx.BaseFeature, spec=mx.FeatureSpec(key=key, **spec)):
        doc: int
        part: int

    return Feature


def _field_deps(inputs):
    if inputs == "all":
        return mx.SpecialFieldDep.ALL
    return [mx.FieldDep(feature=key, fields=fields) for key, fields in (inputs or {}).items()]


def _feature_dep(dep):
    if isinstance(dep.mapping, dict):
        mapping = mx.FieldsMapping.specific({key: set(of) for key, of in dep.mapping.items()})
    elif dep.mapping in ("all", "none"):
        mapping = getattr(mx.FieldsMapping, dep.mapping)()
    else:
        suffix = dep.mapping == "suffix"
        mapping = mx.FieldsMapping.default(match_suffix=suffix, exclude_fields=dep.exclude)
    return mx.FeatureDep(
        feature=dep.parent.key,
        rename=dep.rename,
        select=dep.select,
        filters=dep.filters,
        fields_mapping=mapping,
        lineage=getattr(mx.LineageRelationship, dep.lineage)(*[dep.on] * bool(dep.on)),
        optional=dep.optional,
    )


def in_headrace(nodes):
    features = {}
    for node in nodes:
        deps = [
            hr.FeatureDep(
                features[dep.parent.key],
                rename=dep.rename,
                select=dep.select,
                filters=dep.filters,
                fields_mapping=dep.mapping,
                exclude_fields=dep.exclude,
                lineage=dep.lineage,
                on=dep.on,
                optional=dep.optional,
            )
            for dep in node.deps
        ]
        fields = []
        for key, version in node.versions.items():
            inputs = node.inputs.get(key)
            if isinstance(inputs, dict):
                inputs = [hr.FieldDep(parent, names) for parent, names in inputs.items()]
            fields.append(hr.Field(key, code_version=version, deps=inputs))
        features[node.key] = hr.Feature(node.key, node.ids, fields=fields, deps=deps)
    return features
