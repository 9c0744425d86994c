/* The version, and the macros that every other header uses. */
#ifndef HANSA_BASE_H
#define HANSA_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define HANSA_VERSION "0.1.0"

#if !defined(_WIN32)
#define HANSA_API __attribute__((visibility("default")))
#elif defined(HANSA_BUILDING)
#define HANSA_API __declspec(dllexport)
#else
#define HANSA_API
#endif

/* clang-format off */
#ifdef __cplusplus
#define HANSA_BEGIN_DECLS extern "C" {
#define HANSA_END_DECLS }
#else
#define HANSA_BEGIN_DECLS
#define HANSA_END_DECLS
#endif
/* clang-format on */

HANSA_BEGIN_DECLS

/* The version of the library in use, which may be later than the header's HANSA_VERSION. */
HANSA_API const char *hansa_version(void);

HANSA_END_DECLS

#endif
