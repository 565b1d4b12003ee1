# Sends replies so that another process can finish the work, if this one is killed at any instant.
#
# `recv` and `send` return their count in a register, which dies with the process. `recvmmsg` and `sendmmsg`
# write it to memory before they return, and here that memory is shared.

from libc.stdint cimport uint64_t
from libc.string cimport memcpy
from posix.uio cimport iovec

cimport cython

cdef extern from * nogil:
    """
    #include <sys/socket.h>
    #ifndef __linux__
    struct mmsghdr { struct msghdr msg_hdr; unsigned msg_len; };
    #define recvmmsg(...) (-1)
    #define sendmmsg(...) (-1)
    #endif
    #define keep_order() __atomic_signal_fence(__ATOMIC_SEQ_CST)
    """
    const int MSG_DONTWAIT, MSG_TRUNC
    struct msghdr:
        iovec* msg_iov
        size_t msg_iovlen
    struct mmsghdr:
        msghdr msg_hdr
        unsigned msg_len
    int recvmmsg(int descriptor, mmsghdr* messages, unsigned count, int flags, void* timeout)
    int sendmmsg(int descriptor, mmsghdr* messages, unsigned count, int flags)
    void keep_order()

# At the start of the shared memory. Half of the rest is for the reply, and half for the request to be dropped in.
cdef struct ReceiptHead:
    # Zero while the rest is being written.
    uint64_t number
    bint closes
    iovec request, reply
    mmsghdr taken, sent


@cython.final
@cython.no_gc
cdef class Receipt:
    """The last reply that a process began to send, in `memory`, which starts as zeros."""

    cdef unsigned char[::1] memory
    cdef ReceiptHead* head
    cdef char* text
    cdef size_t room

    def __cinit__(self, unsigned char[::1] memory not None):
        if <size_t>memory.shape[0] <= sizeof(ReceiptHead):
            raise ValueError("the memory is too small for a receipt")
        self.memory, self.head = memory, <ReceiptHead*>&memory[0]
        self.room = (memory.shape[0] - sizeof(ReceiptHead)) // 2
        self.text = <char*>(self.head + 1)

    def send(self, int descriptor, uint64_t number, size_t request_size, bytes opening not None,
             bytes body not None, bint closes):
        """Takes the request out of the socket, sends the reply, and returns what there was no room for."""
        cdef ReceiptHead* head = self.head
        cdef size_t size = len(opening) + len(body)
        if size > self.room or request_size > self.room:
            raise ValueError("the request or its reply is too long for a receipt")
        head.number = 0
        keep_order()
        memcpy(self.text, <char*>opening, len(opening))
        memcpy(self.text + len(opening), <char*>body, len(body))
        head.closes, head.taken.msg_len, head.sent.msg_len = closes, 0, 0
        head.request.iov_base, head.request.iov_len = self.text + self.room, request_size
        head.reply.iov_base, head.reply.iov_len = self.text, size
        head.taken.msg_hdr.msg_iov, head.taken.msg_hdr.msg_iovlen = &head.request, 1
        head.sent.msg_hdr.msg_iov, head.sent.msg_hdr.msg_iovlen = &head.reply, 1
        keep_order()
        head.number = number
        # With MSG_TRUNC, TCP drops the request without copying it.
        recvmmsg(descriptor, &head.taken, 1, MSG_DONTWAIT | MSG_TRUNC, NULL)
        sendmmsg(descriptor, &head.sent, 1, MSG_DONTWAIT)
        return self.text[head.sent.msg_len:size]

    def unfinished(self):
        """The `number` and `closes` of the last `send`, the size of what it left unread, and what it left unsent."""
        cdef ReceiptHead* head = self.head
        cdef size_t size = min(head.reply.iov_len, self.room)
        if not head.number:
            return 0, False, 0, b""
        unread = head.request.iov_len - head.taken.msg_len
        return head.number, head.closes, unread, self.text[min(head.sent.msg_len, size):size]
