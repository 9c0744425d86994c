/* Output is built under a temporary name beside its final one, and renamed when it is whole. One output is
 * staged at a time. A failure or a signal removes it. */
#ifndef HANSA_CLI_STAGING_H
#define HANSA_CLI_STAGING_H

#include <stdbool.h>

/* Call first, before any other thread exists. */
void staging_watch_signals(void);

/* Both report their own errors. The first returns a descriptor or -1, the second the folder's name or NULL.
 */
int staging_create_file(const char *final_path);
const char *staging_create_folder(const char *final_path);

/* Signals wait between these two. Anything that adds a name to a staged folder must be done there. */
void staging_hold(void);
void staging_release(void);

bool staging_publish(const char *final_path, bool replace);

/* Removes whatever is still staged. */
void staging_discard(void);

/* Makes the names in a folder survive a power cut. */
bool sync_folder(const char *folder);
bool sync_name(const char *path);

#endif
