# A mapping that outlives an overwrite of its file, at no cost to the reads.
#
# Linux lets a file's owner take a lease on it. Whoever then opens the file for writing, or truncates it, is
# held back, and the holder gets a signal. The handler moves a private copy of the bytes to the mapping's own
# address, which threads that are reading do not notice, and lets the writer go on.
#
# A lease lasts until every descriptor and mapping of one opening of the file is gone, in forked children too.
# So one that is in use is never released by a call: each process drops its own references once it is safe.

from cpython.buffer cimport PyBuffer_FillInfo
from libc.errno cimport errno
from libc.stdio cimport snprintf
from libc.string cimport memcpy, memset
from posix.fcntl cimport F_RDLCK, F_SETFD, F_SETOWN, F_UNLCK, FD_CLOEXEC, O_CLOEXEC, O_RDONLY
from posix.fcntl cimport fcntl, open as open_path
from posix.mman cimport MAP_ANONYMOUS, MAP_FAILED, MAP_FIXED, MAP_SHARED, PROT_READ, PROT_WRITE
from posix.mman cimport mmap as map_pages, munmap
from posix.signal cimport SA_ONSTACK, SA_RESTART, SIG_BLOCK, sigaction, sigaction_t, sigismember, sigset_t
from posix.stat cimport fstat, struct_stat
from posix.types cimport dev_t, ino_t
from posix.unistd cimport close, dup2, getpid

cimport cython

from tokmap.errors import FileError

cdef extern from * nogil:
    """
    #include <pthread.h>
    #include <sys/mman.h>
    #ifdef __linux__
    #include <sys/vfs.h>
    #define LEASE_SIGNAL (SIGRTMAX - 5)
    #define move_pages_to(from, size, to) mremap(from, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, to)
    static unsigned file_system_of(int file) { struct statfs about; return fstatfs(file, &about) ? 0 : about.f_type; }
    #else
    enum { LEASE_SIGNAL, F_SETSIG, F_SETLEASE, F_GETLEASE, MAP_POPULATE };
    #define move_pages_to(from, size, to) MAP_FAILED
    #define file_system_of(file) 0
    #endif
    static pthread_mutex_t leases_lock = PTHREAD_MUTEX_INITIALIZER;
    static _Atomic int writer_waits;
    """
    const int LEASE_SIGNAL, F_SETSIG, F_SETLEASE, F_GETLEASE, MAP_POPULATE
    void* move_pages_to(void* pages, size_t size, void* address)
    unsigned file_system_of(int descriptor)
    ctypedef struct pthread_mutex_t:
        pass
    pthread_mutex_t leases_lock
    bint writer_waits
    int pthread_mutex_trylock(pthread_mutex_t*)
    int pthread_mutex_lock(pthread_mutex_t*)
    int pthread_mutex_unlock(pthread_mutex_t*)
    int pthread_sigmask(int how, const sigset_t* signals, sigset_t* before)
    int pthread_atfork(void (*before)() noexcept nogil, void (*parent)() noexcept nogil, void (*child)() noexcept nogil)

# Where every write goes through this kernel: ext4, XFS, Btrfs, ZFS, F2FS, tmpfs and overlayfs.
cdef tuple LOCAL_FILE_SYSTEMS = (0xEF53, 0x58465342, 0x9123683E, 0x2FC12FC1, 0xF2F52010, 0x01021994, 0x794C7630)

cdef enum Standing:
    # The bytes are right: they are leased, or a copy that has been checked.
    BYTES_SOUND
    # The kernel waits only so long for a process that is suspended, so a copy may have been made too late.
    BYTES_UNCHECKED
    BYTES_LOST

cdef struct Lease:
    char* address
    size_t size
    int descriptor
    dev_t device
    ino_t inode
    bint is_held
    Standing standing
    Lease* following

# Under `leases_lock`.
cdef Lease* leases = NULL
cdef bint handles_leases = False


cdef bint take_lease(int descriptor) noexcept nogil:
    # The owner would otherwise be this thread, which may end.
    return not (
        fcntl(descriptor, F_SETOWN, getpid())
        or fcntl(descriptor, F_SETSIG, LEASE_SIGNAL)
        or fcntl(descriptor, F_SETLEASE, F_RDLCK)
    )


cdef bint still_names(const Lease* lease, struct_stat* status) noexcept nogil:
    """Whether the descriptor still names the file. A program may have closed it, and used its number again."""
    return not fstat(lease.descriptor, status) and status.st_dev == lease.device and status.st_ino == lease.inode


cdef bint reopen_file(const Lease* lease) noexcept nogil:
    """Makes the descriptor a new opening of its file, which has no lease."""
    cdef char[32] path
    cdef struct_stat status
    if not still_names(lease, &status):
        return False
    snprintf(path, sizeof(path), "/proc/self/fd/%d", lease.descriptor)
    cdef int opened = open_path(path, O_RDONLY | O_CLOEXEC)
    if opened < 0:
        return False
    cdef bint is_done = dup2(opened, lease.descriptor) >= 0 and not fcntl(lease.descriptor, F_SETFD, FD_CLOEXEC)
    close(opened)
    return is_done


cdef void keep_copy(Lease* lease) noexcept nogil:
    cdef struct_stat status
    # Reading past the end of a file that is shorter already would raise SIGBUS.
    cdef size_t size = min(lease.size, <size_t>status.st_size) if still_names(lease, &status) else lease.size
    # Shared memory does not count towards a worker's RLIMIT_DATA.
    cdef void* copy = map_pages(NULL, lease.size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0)
    lease.is_held, lease.standing = False, BYTES_UNCHECKED
    if copy == MAP_FAILED or move_pages_to(memcpy(copy, lease.address, size), lease.size, lease.address) == MAP_FAILED:
        lease.standing = BYTES_LOST
    reopen_file(lease)


cdef void yield_to_writers() noexcept nogil:
    """Never waits for the lock, as a signal may have stopped a thread that its holder needs. The holder does it."""
    global writer_waits
    cdef struct_stat status
    cdef Lease* lease
    while writer_waits and not pthread_mutex_trylock(&leases_lock):
        writer_waits, lease = False, leases
        while lease:
            if lease.is_held and not (still_names(lease, &status) and fcntl(lease.descriptor, F_GETLEASE) == F_RDLCK):
                keep_copy(lease)
            lease = lease.following
        pthread_mutex_unlock(&leases_lock)


cdef void on_lease_signal(int _signal) noexcept nogil:
    global errno, writer_waits
    cdef int errno_before = errno
    writer_waits = True
    yield_to_writers()
    errno = errno_before


cdef void lock_leases() noexcept nogil:
    pthread_mutex_lock(&leases_lock)


cdef void unlock_leases() noexcept nogil:
    pthread_mutex_unlock(&leases_lock)
    yield_to_writers()


cdef void lease_anew_in_child() noexcept nogil:
    """The parent's lease signals only the parent, but holds writers back until the child has its own."""
    cdef Lease* lease = leases
    while lease:
        if lease.is_held and not (
            reopen_file(lease)
            and take_lease(lease.descriptor)
            and map_pages(lease.address, lease.size, PROT_READ, MAP_SHARED | MAP_FIXED, lease.descriptor, 0)
            != MAP_FAILED
        ):
            keep_copy(lease)
        lease = lease.following
    unlock_leases()


cdef bint handle_leases() noexcept:
    """False if the program blocks the signal, or has its own use for it."""
    global handles_leases
    cdef sigaction_t action
    cdef sigset_t blocked
    if pthread_sigmask(SIG_BLOCK, NULL, &blocked) or sigismember(&blocked, LEASE_SIGNAL):
        return False
    if sigaction(LEASE_SIGNAL, NULL, &action):
        return False
    if handles_leases or action.sa_handler != NULL:
        return action.sa_handler == on_lease_signal
    memset(&action, 0, sizeof(action))
    action.sa_handler, action.sa_flags = on_lease_signal, SA_RESTART | SA_ONSTACK
    handles_leases = not (
        pthread_atfork(lock_leases, unlock_leases, lease_anew_in_child) or sigaction(LEASE_SIGNAL, &action, NULL)
    )
    return handles_leases


@cython.final
cdef class LeasedFile:
    """A file's bytes as they were when it was mapped, as a buffer. `map_leased` makes one."""

    cdef Lease lease
    cdef str path
    cdef object is_whole

    def __getbuffer__(self, Py_buffer* view, int flags):
        PyBuffer_FillInfo(view, self, self.lease.address, self.lease.size, True, flags)

    def __dealloc__(self):
        cdef Lease** link = &leases
        if self.lease.address != NULL:
            lock_leases()
            while link[0] != &self.lease:
                link = &link[0].following
            link[0] = self.lease.following
            munmap(self.lease.address, self.lease.size)
            unlock_leases()

    cpdef int check(self) except -1:
        """Call it after reading, and before trusting what was read."""
        if self.lease.standing == BYTES_UNCHECKED:
            self.lease.standing = BYTES_SOUND if self.is_whole(memoryview(self)) else BYTES_LOST
        if self.lease.standing == BYTES_LOST:
            raise FileError(f"{self.path} was overwritten while in use, and no copy could be kept; open it again")
        return 0


def map_leased(int descriptor, str path, is_whole):
    """None where no lease can be had. `is_whole` tells whether a copy of the bytes is right."""
    global leases
    if file_system_of(descriptor) not in LOCAL_FILE_SYSTEMS or not handle_leases():
        return None
    cdef LeasedFile file = LeasedFile.__new__(LeasedFile)
    cdef struct_stat status
    cdef void* pages = MAP_FAILED
    file.path, file.is_whole = path, is_whole
    with nogil:
        lock_leases()
        if take_lease(descriptor) and not fstat(descriptor, &status):
            pages = map_pages(NULL, status.st_size, PROT_READ, MAP_SHARED | MAP_POPULATE, descriptor, 0)
        if pages == MAP_FAILED:
            fcntl(descriptor, F_SETLEASE, F_UNLCK)
        else:
            file.lease = Lease(
                <char*>pages, status.st_size, descriptor, status.st_dev, status.st_ino, True, BYTES_SOUND, leases
            )
            leases = &file.lease
        unlock_leases()
    return None if pages == MAP_FAILED else file
