#include "os/windows/facts.h"

#include <string.h>
#include <winioctl.h>

/* REPARSE_DATA_BUFFER, which only the headers for drivers have. In a symbolic link, four bytes of flags come
 * before the names. */
typedef struct reparse_data {
    ULONG tag;
    USHORT size, reserved;
    USHORT target_offset, target_size, shown_offset, shown_size;
    wchar_t names[MAXIMUM_REPARSE_DATA_BUFFER_SIZE / sizeof(wchar_t)];
} reparse_data;

/* Symbolic links and junctions are links. A mounted volume is a folder, and the many other kinds of reparse
 * point, such as a cloud drive's, are plain files. Those give EINVAL. */
static int read_link_of(HANDLE handle, char text[PATH_CAPACITY]) {
    reparse_data data;
    DWORD size = 0;
    text[0] = '\0';
    if (!DeviceIoControl(handle, FSCTL_GET_REPARSE_POINT, NULL, 0, &data, sizeof data, &size, NULL) ||
        (data.tag != IO_REPARSE_TAG_SYMLINK && data.tag != IO_REPARSE_TAG_MOUNT_POINT))
        return EINVAL;
    size_t start = data.target_offset + (data.tag == IO_REPARSE_TAG_SYMLINK ? sizeof(ULONG) : 0);
    if (offsetof(reparse_data, names) + start + data.target_size > size)
        return EIO;
    int error =
        hansa_narrow_path(data.names + start / sizeof(wchar_t), data.target_size / sizeof(wchar_t), text);
    bool is_volume = data.tag == IO_REPARSE_TAG_MOUNT_POINT && strncmp(text, "//?/Volume{", 11) == 0 &&
                     strlen(text) == strlen("//?/Volume{00000000-0000-0000-0000-000000000000}/");
    return !error && is_volume ? EINVAL : error;
}

int hansa_read_link(const char *path, char text[PATH_CAPACITY]) {
    HANDLE handle = NULL;
    int error = hansa_open_handle(path, FILE_READ_ATTRIBUTES, FILE_FLAG_OPEN_REPARSE_POINT, &handle);
    if (error)
        return error;
    error = read_link_of(handle, text);
    CloseHandle(handle);
    return error;
}

/* ReFS has identities of 128 bits, whose halves are both small numbers. */
static uint64_t identity_of(HANDLE handle, const BY_HANDLE_FILE_INFORMATION *usual) {
    FILE_ID_INFO whole;
    uint64_t halves[2] = {(uint64_t)usual->nFileIndexHigh << 32 | usual->nFileIndexLow, 0};
    if (GetFileInformationByHandleEx(handle, FileIdInfo, &whole, sizeof whole))
        memcpy(halves, &whole.FileId, sizeof halves);
    return halves[0] ^ halves[1] * 0x9E3779B97F4A7C15;
}

static int describe_on_disk(HANDLE handle, file_facts *facts, DWORD *attributes) {
    BY_HANDLE_FILE_INFORMATION usual;
    FILE_BASIC_INFO basic;
    FILE_STANDARD_INFO standard;
    if (!GetFileInformationByHandle(handle, &usual) ||
        !GetFileInformationByHandleEx(handle, FileBasicInfo, &basic, sizeof basic) ||
        !GetFileInformationByHandleEx(handle, FileStandardInfo, &standard, sizeof standard))
        return last_error();
    *attributes = usual.dwFileAttributes;
    bool is_folder = *attributes & FILE_ATTRIBUTE_DIRECTORY;
    /* A folder's size is that of its index, which NTFS changes when it likes. */
    uint64_t size = is_folder ? 0 : (uint64_t)standard.EndOfFile.QuadPart;
    uint64_t room = (uint64_t)standard.AllocationSize.QuadPart;
    /* FAT keeps no time of the last change. */
    LARGE_INTEGER touched = basic.ChangeTime.QuadPart ? basic.ChangeTime : basic.LastWriteTime;
    *facts = (file_facts){.kind = is_folder ? IS_FOLDER : IS_FILE,
                          .permissions = is_folder                               ? 0777
                                         : *attributes & FILE_ATTRIBUTE_READONLY ? 0444
                                                                                 : 0666,
                          .device = usual.dwVolumeSerialNumber,
                          .inode = identity_of(handle, &usual),
                          .name_count = usual.nNumberOfLinks,
                          .size = size,
                          .room = room && room < size ? room : size,
                          .accessed = time_from_ticks(basic.LastAccessTime.QuadPart),
                          .modified = time_from_ticks(basic.LastWriteTime.QuadPart),
                          .touched = time_from_ticks(touched.QuadPart)};
    return 0;
}

int hansa_describe_handle(HANDLE handle, file_facts *facts) {
    DWORD type = handle == INVALID_HANDLE_VALUE ? FILE_TYPE_UNKNOWN : GetFileType(handle);
    *facts = (file_facts){.kind = type == FILE_TYPE_PIPE || type == FILE_TYPE_CHAR ? IS_STREAM : IS_MISSING};
    return type == FILE_TYPE_DISK     ? describe_on_disk(handle, facts, &(DWORD){0})
           : facts->kind == IS_STREAM ? 0
                                      : EBADF;
}

/* A reparse point that is no link must be opened again, to reach what it stands for. */
static int describe_itself(const wide_path *wide, file_facts *facts, bool *must_follow) {
    HANDLE handle = NULL;
    DWORD attributes = 0;
    char text[PATH_CAPACITY];
    int error = hansa_open_wide(wide, FILE_READ_ATTRIBUTES, FILE_FLAG_OPEN_REPARSE_POINT, &handle);
    if (error)
        return error;
    error = describe_on_disk(handle, facts, &attributes);
    if (!error && attributes & FILE_ATTRIBUTE_REPARSE_POINT) {
        *must_follow = read_link_of(handle, text) == EINVAL;
        facts->kind = *must_follow ? IS_MISSING : IS_LINK;
    }
    CloseHandle(handle);
    return error;
}

int hansa_describe(const char *path, bool follows_links, file_facts *facts) {
    *facts = (file_facts){.kind = hansa_names_device(path) ? IS_STREAM : IS_MISSING};
    if (facts->kind == IS_STREAM)
        return 0;
    wide_path wide;
    HANDLE handle = NULL;
    int error = hansa_widen_path(path, &wide);
    if (!error && !follows_links)
        error = describe_itself(&wide, facts, &follows_links);
    if (error || !follows_links || (error = hansa_open_wide(&wide, FILE_READ_ATTRIBUTES, 0, &handle)))
        return error;
    error = hansa_describe_handle(handle, facts);
    CloseHandle(handle);
    return error;
}
