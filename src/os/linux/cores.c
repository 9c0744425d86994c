#include "os/cores.h"

#include <limits.h>
#include <sched.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The first two numbers of a file. Whatever is missing or no number ("max") reads as 0. */
static void read_numbers(const char *folder, const char *name, long long numbers[2]) {
    char path[PATH_MAX + 32];
    char line[64] = "";
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (file) {
        if (!fgets(line, sizeof line, file))
            line[0] = '\0';
        fclose(file);
    }
    char *rest = NULL;
    numbers[0] = strtoll(line, &rest, 10);
    numbers[1] = strtoll(rest, NULL, 10);
}

static uint64_t fewer(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static uint64_t quota_of(const char *folder, bool version_2) {
    long long quota[2];
    long long period[2];
    read_numbers(folder, version_2 ? "cpu.max" : "cpu.cfs_quota_us", quota);
    if (version_2)
        period[0] = quota[1];
    else
        read_numbers(folder, "cpu.cfs_period_us", period);
    return quota[0] > 0 && period[0] > 0 ? (uint64_t)((quota[0] - 1) / period[0] + 1) : INT_MAX;
}

/* A container often sees its own group at the mount's root under a path that does not exist there, which the
 * walk upwards covers too. */
static uint64_t tightest_quota(const char *mount, char *group, bool version_2) {
    uint64_t cores = INT_MAX;
    for (;;) {
        char folder[PATH_MAX];
        snprintf(folder, sizeof folder, "%s%s%s", mount, version_2 ? "" : "/cpu", group);
        cores = fewer(cores, quota_of(folder, version_2));
        char *slash = strrchr(group, '/');
        if (!slash)
            return cores;
        *slash = '\0';
    }
}

static bool lists_cpu(char *controllers) {
    for (const char *name; (name = strsep(&controllers, ","));)
        if (strcmp(name, "cpu") == 0)
            return true;
    return false;
}

int hansa_cgroup_cores(const char *membership, const char *mount) {
    FILE *file = fopen(membership, "re");
    if (!file)
        return 0;
    uint64_t cores = INT_MAX;
    char line[PATH_MAX / 2];
    while (fgets(line, sizeof line, file)) {
        /* Each line is "number:controllers:path", and version 2 names no controllers. */
        char *rest = line;
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":");
        char *group = strsep(&rest, "\n");
        if (!group)
            continue;
        bool version_2 = !*controllers;
        if (version_2 || lists_cpu(controllers))
            cores = fewer(cores, tightest_quota(mount, group, version_2));
    }
    fclose(file);
    return cores == INT_MAX ? 0 : (int)cores;
}

int hansa_usable_cores(void) {
    long cores = sysconf(_SC_NPROCESSORS_ONLN);
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        cores = CPU_COUNT(&allowed);
    int quota = hansa_cgroup_cores("/proc/self/cgroup", "/sys/fs/cgroup");
    if (quota && quota < cores)
        cores = quota;
    return cores < 1 ? 1 : (int)cores;
}
