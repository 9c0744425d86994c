/* The thread pool, the pipeline and the count of cores. */
#include "support.h"

#include "core/error.h"
#include "os/cores.h"
#include "runtime/pipeline.h"
#include "runtime/pool.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#ifndef _WIN32
#include <sys/wait.h>
#endif

/* A hang in any of these tests ends the program instead. */
enum { PATIENCE_SECONDS = 120 };

/* Returns only if as many threads run it together as the barrier expects. */
static void meet(void *barrier) {
    pthread_barrier_wait(barrier);
}

static void gather_threads(hansa_context *context, unsigned threads) {
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, threads);
    hansa_context_run(context, threads, meet, &barrier);
    pthread_barrier_destroy(&barrier);
}

typedef struct hog {
    hansa_context *context;
    pthread_barrier_t started;
    pthread_barrier_t released;
} hog;

static void hold_threads(void *argument) {
    hog *job = argument;
    pthread_barrier_wait(&job->started);
    pthread_barrier_wait(&job->released);
}

static void *run_hog(void *argument) {
    hansa_context_run(((hog *)argument)->context, 3, hold_threads, argument);
    return NULL;
}

static void count_run(void *runs) {
    atomic_fetch_add((atomic_int *)runs, 1);
}

static void a_busy_pool_blocks_neither_another_caller_nor_a_forked_child(void **state) {
    (void)state;
    hog job;
    pthread_t thread;
    assert_ok(hansa_context_create(3, &job.context));
    pthread_barrier_init(&job.started, NULL, 4);
    pthread_barrier_init(&job.released, NULL, 4);
    assert_int_equal(pthread_create(&thread, NULL, run_hog, &job), 0);
    pthread_barrier_wait(&job.started);

    atomic_int runs = 0;
    hansa_context_run(job.context, 3, count_run, &runs);
    assert_int_equal(runs, 1);

#ifndef _WIN32
    pid_t child = fork();
    if (child == 0) {
        alarm(PATIENCE_SECONDS);
        gather_threads(job.context, 3);
        hansa_context_destroy(job.context);
        _exit(42);
    }
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status) && WEXITSTATUS(status) == 42);
#endif

    pthread_barrier_wait(&job.released);
    pthread_join(thread, NULL);
    gather_threads(job.context, 3);
    hansa_context_destroy(job.context);
}

typedef struct count_job {
    int claimed;
    int committed;
    int first_failure;
    bool in_order;
} count_job;

static hansa_status claim_number(void *shared, void *own, bool *finished) {
    *(int *)own = ((count_job *)shared)->claimed++;
    *finished = *(int *)own == 300;
    return HANSA_OK;
}

/* The first failure is made the slowest, so that later ones overtake it. */
static hansa_status process_number(void *shared, void *own) {
    int number = *(int *)own;
    int first_failure = ((count_job *)shared)->first_failure;
    usleep(number == first_failure ? 5000 : (unsigned)number % 3 * 20);
    return number >= first_failure ? FAIL(HANSA_ERROR_IO, "item %d", number) : HANSA_OK;
}

static hansa_status commit_number(void *shared, void *own) {
    count_job *job = shared;
    job->in_order &= job->committed++ == *(int *)own;
    return HANSA_OK;
}

static void *count_twice(void *context) {
    static const pipeline_stages stages = {sizeof(int),   claim_number, process_number,
                                           commit_number, NULL,         NULL};
    count_job whole = {.first_failure = 300, .in_order = true};
    count_job broken = {.first_failure = 123, .in_order = true};
    bool right = hansa_pipeline_run(context, 8, &stages, &whole) == HANSA_OK && whole.committed == 300 &&
                 hansa_pipeline_run(context, 8, &stages, &broken) == HANSA_ERROR_IO &&
                 broken.committed == 123 && strcmp(hansa_last_error(), "item 123") == 0;
    return right && whole.in_order && broken.in_order ? context : NULL;
}

static void concurrent_pipelines_keep_their_order_and_their_first_error(void **state) {
    (void)state;
    hansa_context *context = NULL;
    pthread_t callers[4];
    assert_ok(hansa_context_create(6, &context));
    assert_ptr_equal(count_twice(context), context);
    for (int i = 0; i < 4; i++)
        assert_int_equal(pthread_create(&callers[i], NULL, count_twice, context), 0);
    for (int i = 0; i < 4; i++) {
        void *result = NULL;
        pthread_join(callers[i], &result);
        assert_ptr_equal(result, context);
    }
    hansa_context_destroy(context);
}

static void the_thread_count_has_a_default_and_a_limit(void **state) {
    (void)state;
    setenv("HANSA_THREADS", "5", 1);
    assert_ok(hansa_set_num_threads(NULL, 0));
    assert_int_equal(hansa_get_num_threads(NULL), 5);
    setenv("HANSA_THREADS", "many", 1);
    assert_ok(hansa_set_num_threads(NULL, 0));
    assert_int_equal(hansa_get_num_threads(NULL), hansa_usable_cores());
    assert_fails(hansa_set_num_threads(NULL, -1), HANSA_ERROR_INVALID_ARGUMENT, "is -1");
}

#ifdef __linux__
static void write_text(const char *path, const char *text) {
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(text, file);
    fclose(file);
}

static void the_tightest_cgroup_quota_counts(void **state) {
    (void)state;
    static const char *const made[] = {
        "a/b/cpu.max", "a/cpu.max", "cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us", "self", "a/b",
        "a",           "cpu"};
    char folder[] = "cgroup-XXXXXX";
    assert_true(mkdtemp(folder) && chdir(folder) == 0);
    assert_true(mkdir("a", 0700) == 0 && mkdir("a/b", 0700) == 0 && mkdir("cpu", 0700) == 0);
    write_text("self", "0::/a/b\n");
    write_text("a/b/cpu.max", "max 100000\n");
    assert_int_equal(hansa_cgroup_cores("self", "."), 0);
    write_text("a/cpu.max", "250000 100000\n");
    assert_int_equal(hansa_cgroup_cores("self", "."), 3);

    write_text("self", "5:cpuset:/a\n4:cpu,cpuacct:/docker/elsewhere\n");
    write_text("cpu/cpu.cfs_period_us", "100000\n");
    write_text("cpu/cpu.cfs_quota_us", "-1\n");
    assert_int_equal(hansa_cgroup_cores("self", "."), 0);
    write_text("cpu/cpu.cfs_quota_us", "50000\n");
    assert_int_equal(hansa_cgroup_cores("self", "."), 1);
    for (size_t i = 0; i < sizeof made / sizeof made[0]; i++)
        assert_int_equal(remove(made[i]), 0);
    assert_true(chdir("..") == 0 && remove(folder) == 0);
}
#endif

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_busy_pool_blocks_neither_another_caller_nor_a_forked_child),
        cmocka_unit_test(concurrent_pipelines_keep_their_order_and_their_first_error),
        cmocka_unit_test(the_thread_count_has_a_default_and_a_limit),
#ifdef __linux__
        cmocka_unit_test(the_tightest_cgroup_quota_counts),
#endif
    };
#ifndef _WIN32
    alarm(PATIENCE_SECONDS);
#endif
    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
