/* The Windows API, without the parts whose macros take everyday names. */
#ifndef HANSA_OS_WINDOWS_API_H
#define HANSA_OS_WINDOWS_API_H

#define WIN32_LEAN_AND_MEAN
#define NOGDI
#define NOUSER
#define NOMINMAX
#include <windows.h>

#undef near
#undef far

#endif
