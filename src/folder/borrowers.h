/* Keeping an archive of a shared folder while another archive needs it. */
#ifndef HANSA_FOLDER_BORROWERS_H
#define HANSA_FOLDER_BORROWERS_H

#include "folder/coverage.h"
#include "folder/transaction.h"

#include <jansson.h>

/* Of the archives that are to go, those that may lend, and the folders in which others may need them. Both
 * have resolved paths as keys, and a folder that is only a guess has the value false. Zero it to begin. */
typedef struct departures {
    json_t *archives, *roots;
    coverage cover;
} departures;

/* Those that a transaction retires, and with `replaced_too` those that it replaces. Free them in any case. */
hansa_status hansa_list_departures(const transaction *change, bool replaced_too, departures *going);
void hansa_departures_free(departures *going);

/* Fails if an archive that stays needs one of them, even one that has been set aside. */
hansa_status hansa_check_unneeded(const transaction *change, const departures *going);

/* Both steps, for all that goes. */
hansa_status hansa_check_none_is_needed(const transaction *change);

/* For a merge that has published archives which need older ones: fails if another run is at work in the
 * folder. It may have looked for such archives before they came. */
hansa_status hansa_check_no_rival(const transaction *change);

#endif
