#include "../progress.h"
#include "../system.h"

#include <fcntl.h>
#include <io.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

static HANDLE handle_of(FILE *stream) {
    return GetStdHandle(stream == stdout ? STD_OUTPUT_HANDLE : STD_ERROR_HANDLE);
}

/* The console outlives the command, so it gets its settings back. */
static struct {
    UINT code_page;
    FILE *streams[2];
    DWORD modes[2];
    int count;
} borrowed;

static void give_console_back(void) {
    if (borrowed.code_page)
        SetConsoleOutputCP(borrowed.code_page);
    for (int i = borrowed.count; i-- > 0;)
        SetConsoleMode(handle_of(borrowed.streams[i]), borrowed.modes[i]);
}

static void flush_and_give_back(void) {
    fflush(NULL);
    give_console_back();
}

static void prepare_stream(FILE *stream) {
    DWORD mode = 0;
    /* Lines then end as on every other system. */
    _setmode(_fileno(stream), _O_BINARY);
    if (!GetConsoleMode(handle_of(stream), &mode))
        return;
    borrowed.streams[borrowed.count] = stream;
    borrowed.modes[borrowed.count++] = mode;
    SetConsoleMode(handle_of(stream), mode | ENABLE_PROCESSED_OUTPUT | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
}

void prepare_process(void) {
    /* Otherwise an output file could become standard error, and take in messages. */
    for (int fd = 0; (fd = _open("NUL", _O_RDONLY)) >= 0;) {
        if (fd > 2) {
            _close(fd);
            break;
        }
    }
    prepare_stream(stdout);
    prepare_stream(stderr);
    if (borrowed.count) {
        borrowed.code_page = GetConsoleOutputCP();
        SetConsoleOutputCP(CP_UTF8);
    }
    atexit(flush_and_give_back);
}

bool is_terminal(FILE *stream) {
    DWORD mode = 0;
    return GetConsoleMode(handle_of(stream), &mode) && mode & ENABLE_VIRTUAL_TERMINAL_PROCESSING;
}

int terminal_columns(FILE *stream) {
    CONSOLE_SCREEN_BUFFER_INFO screen;
    return GetConsoleScreenBufferInfo(handle_of(stream), &screen)
               ? screen.srWindow.Right - screen.srWindow.Left + 1
               : 80;
}

/* Windows has no wcwidth(), but knows the wide and the combining characters. A pair of surrogates, such as an
 * emoji, counts as two. */
int columns_taken(const char *text) {
    enum { LONGEST = 4096, WIDE = C3_FULLWIDTH | C3_IDEOGRAPH | C3_HIRAGANA | C3_KATAKANA };
    wchar_t wide[LONGEST];
    WORD kinds[LONGEST];
    int length = MultiByteToWideChar(CP_UTF8, 0, text, (int)strlen(text), wide, LONGEST);
    if (!length || !GetStringTypeW(CT_CTYPE3, wide, length, kinds))
        return (int)strlen(text);
    int columns = 0;
    for (int i = 0; i < length; i++) {
        bool is_hangul = wide[i] >= 0xAC00 && wide[i] <= 0xD7A3;
        bool is_combining = wide[i] >= 0x300 && kinds[i] & C3_NONSPACING && !(kinds[i] & C3_ALPHA);
        columns += is_hangul || (kinds[i] & WIDE && !(kinds[i] & C3_HALFWIDTH)) ? 2 : !is_combining;
    }
    return columns;
}

double steady_seconds(void) {
    LARGE_INTEGER count;
    LARGE_INTEGER frequency;
    QueryPerformanceCounter(&count);
    QueryPerformanceFrequency(&frequency);
    return (double)count.QuadPart / (double)frequency.QuadPart;
}

static hansa_cancel *watched;
static HANDLE call_has_ended;

/* Windows runs this on a thread of its own. On some file systems a staged folder
 * can go only once the call has closed its files, so that gets a moment, unless it is stuck on a pipe. */
static BOOL WINAPI cancel_call(DWORD event) {
    enum { MOMENT_IN_MILLISECONDS = 2000 };
    (void)event;
    hansa_cancel_request(watched);
    WaitForSingleObject(call_has_ended, MOMENT_IN_MILLISECONDS);
    progress_erase();
    give_console_back();
    ExitProcess(CONTROL_C_EXIT);
}

void cancel_on_signals(hansa_cancel *cancel) {
    watched = cancel;
    call_has_ended = CreateEventW(NULL, TRUE, FALSE, NULL);
    SetConsoleCtrlHandler(cancel_call, TRUE);
}

void await_end(void) {
    SetEvent(call_has_ended);
    for (;;)
        Sleep(INFINITE);
}
