/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The doorbells of a shm pipe. It follows src/pipe/shm/{shm,doorbell}.c, and loop_arm_all() in
 * src/base/loop.c. One side writes chunks and the other reads them. Each may try to sleep after any
 * service. Every chunk is a plain message, except that the last may be other work, which needs the
 * socket doorbell.
 *
 * The property: when both sides sleep and their sockets are empty, every chunk has been written.
 * Each chunk has also been read, or is a plain message whose message doorbell has rung.
 *
 * The ring's laps are left out.
 */

#define WRITER 0
#define READER 1
#define PEER (1 - me)
#define SLOTS 1
#define CHUNKS 2

#define AWAKE 0
#define FENCELESS 1
#define ASLEEP 2
#define NOTIFIED 3

/* The cells of shared memory. Both sides have a reader state, since each reads one of two rings. */
#define READER_STATE(side) (side)
#define PUBLISHED 2
#define FREED 3
#define STARVED 4
#define CELLS 5

#include "store_buffers.inc"

byte written, read;
bool has_sent_work;
byte socket_doorbells[CORES]; /* unread doorbells in each side's socket */
byte message_doorbells; /* rings of the message doorbell that the reader has not taken */

#ifndef WITHOUT_SOCKET_WHEN_NOTIFIED
#define needs_socket(state) (state >= ASLEEP)
#else
#define needs_socket(state) (state == ASLEEP)
#endif

/* The compare-and-swap and the system call are one step. */
inline ring_if_unchanged(new_state, doorbell)
{
    if
    :: seen ->
        d_step {
            barrier_full();
            if
            :: memory[READER_STATE(PEER)] == seen ->
                memory[READER_STATE(PEER)] = new_state;
                doorbell++
            :: else
            fi;
            seen = 0
        }
    :: else
    fi
}

inline shm_wake_peer()
{
    d_step {
#ifndef WITHOUT_FENCE_BEFORE_RINGING
        barrier_full();
#endif
        seen = (needs_socket(load(READER_STATE(PEER))) -> load(READER_STATE(PEER)) : 0)
    };
    ring_if_unchanged(AWAKE, socket_doorbells[PEER])
}

inline shm_wake_peer_after_posts()
{
    d_step {
#ifndef WITHOUT_FENCE_BEFORE_NOTIFYING
        barrier_full();
#endif
        seen = (load(READER_STATE(PEER)) == ASLEEP -> ASLEEP : 0)
    };
    ring_if_unchanged(NOTIFIED, message_doorbells)
}

#define has_room (written - freed < SLOTS)

inline shm_make_room()
{
    freed = load(FREED);
    if
    :: !has_room && !load(STARVED) ->
        store(STARVED, true);
#ifndef WITHOUT_RINGING_WHEN_STARVED
        shm_wake_peer(); /* this includes the fence */
#else
        barrier_full();
#endif
        freed = load(FREED)
    :: else
    fi
}

#define shm_needs_doorbell (load(READER_STATE(PEER)) != FENCELESS)

inline shm_commit()
{
    atomic { store(PUBLISHED, written + 1); written++; hot = true };
    if
    :: shm_needs_doorbell -> shm_wake_peer_after_posts()
    :: d_step { shm_needs_doorbell && written == CHUNKS -> has_sent_work = true }; shm_wake_peer()
    :: !shm_needs_doorbell
    fi
}

inline maybe_go_fenceless()
{
    if
    :: atomic { !fenceless -> store(READER_STATE(me), FENCELESS); fenceless = true; hot = true }
    :: true
    fi
}

inline shm_free_room()
{
    atomic { store(FREED, read); freed = read };
#ifndef WITHOUT_FENCE_AFTER_FREEING
    barrier_full();
#endif
    if
    :: load(STARVED) ->
        atomic { barrier_full() -> memory[STARVED] = false };
        shm_wake_peer()
    :: else
    fi;
    maybe_go_fenceless()
}

/* Sets `hot` if there was work. */
inline serve()
{
    if
    :: me == WRITER && written < CHUNKS ->
        if
        :: !has_room -> shm_make_room()
        :: else
        fi;
        if
        :: has_room -> shm_commit()
        :: else
        fi
    :: me == READER ->
        if
        :: freed != read -> shm_free_room()
        :: else
        fi;
        if
        :: atomic { load(PUBLISHED) > read -> read++; hot = true }
        :: else
        fi
    :: else
    fi
}

inline shm_arm()
{
    store(READER_STATE(me), ASLEEP);
#ifndef WITHOUT_FENCE_AFTER_ARMING
    barrier_full();
#endif
#ifndef WITHOUT_MEMBARRIER
    if
    :: fenceless -> membarrier()
    :: else
    fi;
#endif
    atomic { fenceless = false; hot = false }
}

proctype side(byte me)
{
    byte freed, seen;
    bool fenceless, hot = true;
    if
    :: me == WRITER -> maybe_go_fenceless() /* as after earlier traffic the other way */
    :: else
    fi;
    do
    :: true -> /* a poll, which visits cold sources too */
poll:   serve()
    :: atomic { socket_doorbells[me] -> socket_doorbells[me]--; hot = true }
    :: atomic { me == READER && message_doorbells -> message_doorbells = 0; hot = true }
    :: hot ->
        shm_arm();
#ifndef WITHOUT_POLL_AFTER_ARMING
        goto poll
#endif
    :: !hot ->
end:    socket_doorbells[me] > 0
    od
}

init
{
    atomic { run drain(WRITER); run drain(READER); run side(WRITER); run side(READER) };
    timeout ->
    assert(written == CHUNKS && (read == CHUNKS || (message_doorbells && !has_sent_work)))
}
