#include "os/threads.h"

#include "os/cores.h"

#include <process.h>

static unsigned __stdcall begin(void *own) {
    const os_thread *thread = own;
    thread->run(thread->argument);
    return 0;
}

/* The default context's threads sleep in this code, so FreeLibrary() must not unmap it. */
static void stay_loaded(void) {
    static const wchar_t inside = 0;
    HMODULE module = NULL;
    GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_PIN | GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, &inside,
                       &module);
}

bool hansa_start_thread(os_thread *thread, void *(*run)(void *), void *argument) {
    enum { USUAL_STACK = 8 << 20 };
    *thread = (os_thread){.run = run, .argument = argument};
    stay_loaded();
    thread->handle = (HANDLE)_beginthreadex(NULL, USUAL_STACK, begin, thread,
                                            STACK_SIZE_PARAM_IS_A_RESERVATION, &thread->number);
    return thread->handle != NULL;
}

/* A mask covers one group of at most 64 processors. It is empty for a process that runs in several. */
int hansa_usable_cores(void) {
    DWORD_PTR own = 0;
    DWORD_PTR all = 0;
    if (GetProcessAffinityMask(GetCurrentProcess(), &own, &all) && own)
        return __builtin_popcountll(own);
    DWORD cores = GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
    return cores ? (int)cores : 1;
}
