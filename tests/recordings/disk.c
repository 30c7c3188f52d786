/* Preloaded, this makes the directory $DISK behave like a troubled disk.
 *
 * The empty files in $DISK_MODES choose how, so a test can change that while a job runs:
 *
 *   stall-write, stall-fsync   That call waits until the file is removed.
 *   fail-fsync, fail-close     Writes succeed. That call then drops them and fails with EDQUOT,
 *                              and like Linux it reports each loss only once.
 *   append-only                The rules of mountpoint-s3. A write that is not at the end
 *                              destroys the file, and so the test.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))
#define MOST_FILES 4096

struct file {
    ino_t inode;
    off_t dirty_from; /* It is -1 if the disk has all that was written. */
    int has_ended;
};

static struct file files[MOST_FILES];
static int file_count;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static int is_mode(const char *mode) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", getenv("DISK_MODES"), mode);
    return access(path, F_OK) == 0;
}

static int is_on_disk(const char *path) {
    char whole[PATH_MAX];
    const char *disk = getenv("DISK");
    return disk && realpath(path, whole) && strncmp(whole, disk, strlen(disk)) == 0;
}

/* Returns the state of a file on the disk that is open for writing, or NULL for any other. */
static struct file *written_file(int descriptor) {
    char link[64];
    struct stat status;
    int place = 0, before = errno;
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    int is_ours = fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode) &&
                  (fcntl(descriptor, F_GETFL) & O_ACCMODE) != O_RDONLY && is_on_disk(link);
    errno = before;
    if (!is_ours) return NULL;
    pthread_mutex_lock(&lock);
    while (place < file_count && files[place].inode != status.st_ino) place++;
    if (place == MOST_FILES) abort();
    if (place == file_count) files[file_count++] = (struct file){status.st_ino, -1, 0};
    pthread_mutex_unlock(&lock);
    return &files[place];
}

static int fail(int error) {
    errno = error;
    return -1;
}

static void stall(const char *mode) {
    for (int waited = 0; waited < 6000 && is_mode(mode); waited++) usleep(10000);
}

static int allow_write(struct file *file, int descriptor, off_t offset) {
    struct stat status;
    stall("stall-write");
    if (is_mode("append-only") && fstat(descriptor, &status) == 0) {
        if (file->has_ended) return fail(EPERM);
        if (offset != status.st_size) {
            file->has_ended = REAL(ftruncate64)(descriptor, 0) == 0;
            return fail(EINVAL);
        }
    }
    if (file->dirty_from < 0 || offset < file->dirty_from) file->dirty_from = offset;
    return 0;
}

/* Either stores what was written, or drops it. */
static int settle(struct file *file, int descriptor, int fails) {
    off_t dirty_from = file->dirty_from;
    file->dirty_from = -1;
    file->has_ended = is_mode("append-only");
    if (!fails || dirty_from < 0) return 0;
    return REAL(ftruncate64)(descriptor, dirty_from) ? -1 : fail(EDQUOT);
}

ssize_t pwrite64(int descriptor, const void *data, size_t size, off64_t offset) {
    struct file *file = written_file(descriptor);
    if (file && allow_write(file, descriptor, offset)) return -1;
    return REAL(pwrite64)(descriptor, data, size, offset);
}

ssize_t write(int descriptor, const void *data, size_t size) {
    struct file *file = written_file(descriptor);
    if (file && allow_write(file, descriptor, lseek(descriptor, 0, SEEK_CUR))) return -1;
    return REAL(write)(descriptor, data, size);
}

int fsync(int descriptor) {
    struct file *file = written_file(descriptor);
    if (!file) return REAL(fsync)(descriptor);
    stall("stall-fsync");
    return is_mode("fail-close") ? 0 : settle(file, descriptor, is_mode("fail-fsync"));
}

int close(int descriptor) {
    struct file *file = written_file(descriptor);
    int failed = file && settle(file, descriptor, is_mode("fail-close") || is_mode("fail-fsync"));
    int result = REAL(close)(descriptor);
    return failed ? fail(EDQUOT) : result;
}

static int refuses(const char *path) { return is_on_disk(path) && is_mode("append-only"); }

int open64(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    mode_t mode = flags & O_CREAT ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    if ((flags & O_ACCMODE) != O_RDONLY && !(flags & O_EXCL) && refuses(path)) return fail(EPERM);
    return REAL(open64)(path, flags, mode);
}

ssize_t pread64(int descriptor, void *data, size_t size, off64_t offset) {
    if (written_file(descriptor) && is_mode("append-only")) return fail(EBADF);
    return REAL(pread64)(descriptor, data, size, offset);
}

int ftruncate64(int descriptor, off64_t size) {
    if (written_file(descriptor) && is_mode("append-only")) return fail(EPERM);
    return REAL(ftruncate64)(descriptor, size);
}

int truncate64(const char *path, off64_t size) {
    return refuses(path) ? fail(EPERM) : REAL(truncate64)(path, size);
}

int rename(const char *path, const char *new_path) {
    return refuses(path) ? fail(ENOSYS) : REAL(rename)(path, new_path);
}

int unlink(const char *path) { return refuses(path) ? fail(EPERM) : REAL(unlink)(path); }
