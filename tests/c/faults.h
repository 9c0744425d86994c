/* Makes the library's allocations, reads and writes fail on cue. Link with the wraps in CMakeLists.txt. */
#ifndef HANSA_TESTS_C_FAULTS_H
#define HANSA_TESTS_C_FAULTS_H

#include "golden.h"

typedef enum fault_kind { FAULT_ALLOCATION, FAULT_READ, FAULT_WRITE, FAULT_KINDS } fault_kind;

/* Runs a job whole, and then once with each of its steps of that kind failing. The job writes its result to
 * `out`, which it gets empty. Returns about the number of steps. In a long job, HANSA_TEST_STRIDE=N fails
 * only every Nth. */
typedef hansa_status faulty_job(bytes *out);
size_t fail_each_in_turn(fault_kind kind, faulty_job *job);

enum { RESULT_CAPACITY = 8 << 20 };

/* These fail on cue. A pipe uses `in` up; the sink appends to `out`. */
hansa_status open_faulty_source(bytes *in, bool is_pipe, hansa_source **source);
hansa_status open_faulty_sink(bytes *out, hansa_sink **sink);

#endif
