"""Ray Data as a peer, on a cluster that the first call starts."""

from functools import cache

RAY_OPTIONS = {"_node_ip_address": "127.0.0.1", "include_dashboard": False, "resources": {"TPU": 0}}


def tune(ray):
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = False
    context.use_datasource_v2 = False  # the older Parquet reader is the faster on these tables
    return context


@cache
def ray_data():
    import ray

    ray.init(**RAY_OPTIONS)
    tune(ray).execution_options.preserve_order = True
    return ray.data
