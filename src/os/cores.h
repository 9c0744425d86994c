/* How many cores this process may really use. */
#ifndef HANSA_OS_CORES_H
#define HANSA_OS_CORES_H

/* The lesser of the affinity mask and the cgroup quota; at least 1. */
int hansa_usable_cores(void);

/* Only on Linux. The tightest CPU quota on a cgroup and its ancestors, in cores rounded up, or 0 if there is
 * none. `membership` is a file like /proc/self/cgroup, and `mount` a folder like /sys/fs/cgroup. */
int hansa_cgroup_cores(const char *membership, const char *mount);

#endif
