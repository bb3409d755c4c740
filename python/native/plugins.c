/* A user's own source and sinks, written in Python. */
#include "native.h"

hr_status hr_py_register(hr_job *job, PyObject *plugins, hr_error *err)
{
    (void)job;
    return PyTuple_Size(plugins) ? hr_fail(err, HR_USAGE, "no such plug-in") : HR_OK;
}
