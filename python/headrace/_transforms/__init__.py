"""A user's transform class as a step of a job.

classes     what a class's methods say of it
definition  its name and flags, and the config that they give
runtime     what lives in the leading process for one run
step        the plug-in, which travels to the workers
instance    the calls of one instance, in its worker
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from .._compute import Compute

if TYPE_CHECKING:
    from .._job import Job

RESOURCES = ("num_cpus", "num_gpus")


def appended(job: Job, transform: object, options: Mapping[str, Any]) -> Job:
    """`transform` is a class, its configuration, or "module:Name" for either."""
    from .definition import Definition

    config = dict(options)
    resources = {name: config.pop(name) for name in RESOURCES if name in config}
    compute = Compute.of(config.pop("concurrency", None), None, resources)
    definition = Definition(transform)
    definition.take_values(config, compute)
    plugin = definition.plugin(compute, job.source or {})
    step = plugin.step(len(job.plugins))
    return replace(job, steps=(*job.steps, step), plugins=(*job.plugins, plugin))
