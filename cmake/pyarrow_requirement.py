"""Package metadata: a wheel requires the major version of pyarrow that it was built against.

Arrow's C++ ABI changes with each major version, and the bridge links pyarrow's libraries.
"""

from importlib.metadata import version


def dynamic_metadata(settings, project):
    major = version("pyarrow").partition(".")[0]
    return {"dependencies": [f"pyarrow=={major}.*", "numpy", "cloudpickle"]}


def dynamic_wheel(settings):
    return {"dependencies": True}
