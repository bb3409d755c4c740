"""The side of peer.py that runs in Data Prep Kit's environment."""

import functools
import importlib
import json
import os
import sys
import time
import types

# For each transform: its module for plain Python, that for Ray, and its class by runtime.
RUNTIMES = {
    "noop": (
        "data_processing.test_support.transform.noop_transform",
        "data_processing_ray.test_support.transform.noop_transform",
        "NOOP{}TransformConfiguration",
    ),
    "filter": ("dpk_filter.runtime", "dpk_filter.ray.runtime", "Filter{}TransformConfiguration"),
    "resize": ("dpk_resize.runtime", "dpk_resize.ray.runtime", "Resize{}TransformConfiguration"),
    "doc_id": (
        "dpk_doc_id.runtime",
        "dpk_doc_id.ray.runtime",
        "DocID{}TransformRuntimeConfiguration",
    ),
    "ededup": (
        "dpk_ededup.runtime",
        "dpk_ededup.ray.runtime",
        "Ededup{}TransformRuntimeConfiguration",
    ),
    "profiler": (
        "dpk_profiler.runtime",
        "dpk_profiler.ray.runtime",
        "Profiler{}TransformRuntimeConfiguration",
    ),
    "doc_quality": (
        "dpk_doc_quality.transform_python",
        "dpk_doc_quality.ray.transform",
        "DocQuality{}TransformConfiguration",
    ),
    "gopher_repetition_annotator": (
        "dpk_gopher_repetition_annotator.runtime",
        "dpk_gopher_repetition_annotator.ray.runtime",
        "GopherRepetitionAnnotator{}TransformConfiguration",
    ),
}


def set_arguments(flags):
    sys.argv[1:] = [f"--{name}={value}" for name, value in flags.items()]


def run_fdedup(folders, flags, ray):
    from dpk_fdedup.transform_python import ServiceOrchestrator, parse_args

    if ray:
        from dpk_fdedup.ray.transform import RayServiceOrchestrator as ServiceOrchestrator
    set_arguments(folders | flags)
    return ServiceOrchestrator(global_params=parse_args()).orchestrate()


def prepare_ray():
    import ray
    from data_processing_ray.runtime.ray import transform_launcher

    # Its orchestrator and bookkeeping actors reserve CPUs, and on two leave none for a worker.
    ray.init = functools.partial(ray.init, num_cpus=os.cpu_count() + 4)
    # The launcher sleeps for ten seconds before it exits, which no benchmark should count.
    transform_launcher.time = types.SimpleNamespace(time=time.time, sleep=lambda _: None)


def run(transform, source, target, flags, ray):
    folders = {"input_folder": source, "output_folder": target}
    flags = {"run_locally": True, **flags} if ray else flags
    if transform == "fdedup":
        return run_fdedup(folders, flags, ray)
    if ray:
        from data_processing_ray.runtime.ray import RayTransformLauncher as Launcher
    else:
        from data_processing.runtime.pure_python import PythonTransformLauncher as Launcher
    plain_module, ray_module, name = RUNTIMES[transform]
    module = importlib.import_module(ray_module if ray else plain_module)
    configuration = getattr(module, name.format("Ray" if ray else "Python"))()
    set_arguments({"data_local_config": folders} | flags)
    return Launcher(configuration).launch()


if __name__ == "__main__":
    os.environ.setdefault("DPK_LOG_LEVEL", "WARNING")
    plan = json.loads(sys.argv[1])
    if plan["ray"]:
        prepare_ray()
    statuses = [run(**case, ray=plan["ray"]) for case in plan["cases"]]
    print("\n" + json.dumps(statuses))
