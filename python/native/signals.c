/* How Ctrl-C reaches a running job. */
#include "native.h"

#include <signal.h>
#include <stdatomic.h>

#include "base/system.h"

static bool run_signal_handlers(void *user, const hr_progress *progress)
{
    (void)user, (void)progress;
    PyGILState_STATE gil = PyGILState_Ensure();
    bool go_on = !PyErr_Occurred() && PyErr_CheckSignals() == 0;
    PyGILState_Release(gil);
    return go_on;
}

void hr_py_poll_signals(hr_job *job)
{
    hr_job_on_progress(job, run_signal_handlers, NULL);
}

/* Python runs its handlers on the main thread only, which may be waiting inside pyarrow or DuckDB
 * for the very thread that pulls our stream, even with the GIL held. So a C handler ahead of
 * Python's notes the time of each interrupt, and passes it on. */
static struct sigaction next_handler;
static _Atomic uintptr_t interrupted_ms;

/* An older interrupt came while the stream lay idle, and was meant for something else. */
enum { INTERRUPT_LIFETIME_MS = 1000 };

static uintptr_t now_ms(void)
{
    return (uintptr_t)(hr_seconds() * 1000);
}

static void note_interrupt(int number, siginfo_t *info, void *context)
{
    static atomic_flag passing_on = ATOMIC_FLAG_INIT;
    interrupted_ms = now_ms();
    if (atomic_flag_test_and_set(&passing_on)) { /* another library's handler leads back here */
        PyErr_SetInterrupt();
        return;
    }
    if (next_handler.sa_flags & SA_SIGINFO)
        next_handler.sa_sigaction(number, info, context);
    else
        next_handler.sa_handler(number);
    atomic_flag_clear(&passing_on);
}

static bool not_interrupted(void *opened_ms, const hr_progress *progress)
{
    (void)progress;
    uintptr_t at = interrupted_ms;
    return at <= (uintptr_t)opened_ms || now_ms() - at > INTERRUPT_LIFETIME_MS;
}

/* A program that handles SIGINT in its own way may well want its streams to go on. */
static bool interrupt_raises(void)
{
    PyObject *module = PyImport_ImportModule("signal");
    PyObject *usual = module ? PyObject_GetAttrString(module, "default_int_handler") : NULL;
    PyObject *current = usual ? PyObject_CallMethod(module, "getsignal", "i", SIGINT) : NULL;
    bool raises = current && current == usual;
    Py_XDECREF(current);
    Py_XDECREF(usual);
    Py_XDECREF(module);
    return raises;
}

void hr_py_watch_interrupts(hr_job *job)
{
    hr_job_on_progress(job, NULL, NULL);
    struct sigaction current;
    if (!interrupt_raises() || sigaction(SIGINT, NULL, &current) != 0 ||
        current.sa_handler == SIG_DFL || current.sa_handler == SIG_IGN)
        return;
    if (current.sa_sigaction != note_interrupt) {
        next_handler = current;
        current.sa_sigaction = note_interrupt;
        current.sa_flags |= SA_SIGINFO;
        sigaction(SIGINT, &current, NULL);
    }
    hr_job_on_progress(job, not_interrupted, (void *)now_ms());
}
