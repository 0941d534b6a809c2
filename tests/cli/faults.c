// Preloaded into the program: the FAULT_AT-th change to the file system fails as on a full disk,
// or, with FAULT_KILLS set, kills the process. Either way "fault injected" goes to standard error.
// Likewise, the FAULT_AT_READ-th read of a file of over 4 KiB fails as on a bad disk.

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool fails(void) {
    static _Atomic int changes;
    if (++changes != atoi(getenv("FAULT_AT"))) return false;
    syscall(SYS_write, STDERR_FILENO, "fault injected\n", 15);
    if (getenv("FAULT_KILLS")) kill(getpid(), SIGKILL);
    errno = ENOSPC;
    return true;
}

static bool read_fails(int file) {
    static _Atomic int reads;
    struct stat kind;
    const char *at = getenv("FAULT_AT_READ");
    if (!at || fstat(file, &kind) != 0 || kind.st_size <= 4096 || ++reads != atoi(at)) return false;
    syscall(SYS_write, STDERR_FILENO, "fault injected\n", 15);
    errno = EIO;
    return true;
}

ssize_t read(int file, void *bytes, size_t count) {
    return read_fails(file) ? -1 : syscall(SYS_read, file, bytes, count);
}

ssize_t pread64(int file, void *bytes, size_t count, off64_t offset) {
    return read_fails(file) ? -1 : syscall(SYS_pread64, file, bytes, count, offset);
}

ssize_t write(int file, const void *bytes, size_t count) {
    struct stat kind;
    if (fstat(file, &kind) == 0 && S_ISREG(kind.st_mode) && fails()) return -1;
    return syscall(SYS_write, file, bytes, count);
}

ssize_t pwrite64(int file, const void *bytes, size_t count, off64_t offset) {
    return fails() ? -1 : syscall(SYS_pwrite64, file, bytes, count, offset);
}

int open64(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    mode_t mode = flags & O_CREAT ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    if ((flags & O_CREAT) && fails()) return -1;
    return syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

int mkdir(const char *path, mode_t mode) {
    if (access(path, F_OK) != 0 && fails()) return -1;
    return syscall(SYS_mkdirat, AT_FDCWD, path, mode);
}

int rename(const char *from, const char *to) {
    return fails() ? -1 : syscall(SYS_renameat2, AT_FDCWD, from, AT_FDCWD, to, 0);
}
