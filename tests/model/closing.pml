/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The close of one connection, from src/link/channel.c, src/core/stall.c and link_linger(). A sender
 * posts messages, calls weft_close() and exits. The network is slow, the receiving program pauses,
 * and its process is stopped, each for any time: a timeout may strike whenever its rule allows.
 *
 * A send that succeeded is received unless the program came up empty and offered no receive. WEFT_OK
 * means that all was received. Both sides end, and only along the transitions of closing.c.
 */

#define MESSAGES 3
#define WINDOW 2
#define CHECKS 2 /* without progress, to a timeout */
#define ROOM 6

mtype = { OPEN, DRAINING, FINISHING, ORPHANED, CLOSED, OK, ABORTED, DIED,
          MESSAGE, ACK, FIN, CLOSE };

chan kernel = [ROOM] of { mtype, byte }; /* the sender's, which a reset empties */
chan arrived = [1] of { mtype, byte };   /* the receiver's */
chan back = [ROOM] of { mtype, byte };

mtype sender = DRAINING, sender_status;
byte sent, acknowledged;
bool exited;

mtype receiver = OPEN, receiver_status;
byte held, received, receives, stalls;
bool ended, stopped, served, came_up_empty;
bool ever_idle; /* the program has looked in vain while a message waited */

inline enter(phase, next)
{
    assert(next == CLOSED || (next == DRAINING && phase == OPEN) ||
           (next == FINISHING && phase == DRAINING) ||
           (next == ORPHANED && phase != ORPHANED && phase != CLOSED && held > 0));
    assert(phase != CLOSED);
    phase = next
}

inline end_sender(status)
{
    enter(sender, CLOSED);
    sender_status = status;
    assert(status != OK || received == MESSAGES)
}

#define PROMISED_IN_KERNEL (kernel ?? [MESSAGE, _])

active proctype sending()
{
    mtype type;
    byte value;
    do
    :: atomic { sender == DRAINING && sent < MESSAGES && sent - acknowledged < WINDOW ->
        kernel ! MESSAGE, 0;
        sent++ }
    :: atomic { sender == DRAINING && sent == MESSAGES ->
        kernel ! FIN, 0;
        enter(sender, FINISHING) }
    :: atomic { back ? type, value ->
        if
        :: sender != CLOSED && type == ACK -> acknowledged = value
        :: sender != CLOSED && type == CLOSE -> end_sender(value)
        :: else
        fi;
        type = 0;
        value = 0 }
    :: atomic { sender != CLOSED -> /* the close timeout */
        kernel ! CLOSE, ABORTED;
        end_sender(ABORTED) }
#ifdef WITHOUT_LINGERING
    :: atomic { sender == CLOSED -> exited = true; break }
#else
    :: atomic { sender == CLOSED && !PROMISED_IN_KERNEL -> exited = true; break }
#endif
    od
}

active proctype network()
{
    mtype type;
    byte value;
end:
    do
    :: atomic { nempty(kernel) && nfull(arrived) ->
        kernel ? type, value;
        arrived ! type, value;
        type = 0;
        value = 0 }
    :: atomic { exited && nempty(kernel) -> /* a reset */
        do
        :: kernel ? _, _
        :: empty(kernel) -> break
        od }
    od
}

inline end_receiver(status)
{
    enter(receiver, CLOSED);
    receiver_status = status;
    assert(status != OK || received == MESSAGES)
}

inline lose_peer(status)
{
    if
#ifndef WITHOUT_ORPHANS
    :: held > 0 ->
        enter(receiver, ORPHANED);
        receiver_status = status;
        served = false;
        came_up_empty = false
#endif
    :: else -> end_receiver(status)
    fi
}

#ifdef WITHOUT_WAITING_BEHIND_MESSAGES
#define PEER_IS_THROUGH ended
#else
#define PEER_IS_THROUGH (ended && held == 0)
#endif

#ifdef WITHOUT_FORGIVING_PAUSES
#define IS_WANTED served
#else
#define IS_WANTED (served || !came_up_empty)
#endif

#define LINKED (receiver != ORPHANED && receiver != CLOSED)

active proctype receiving()
{
    mtype type;
    byte value;
    do
    :: atomic { !stopped && LINKED && nempty(arrived) ->
        arrived ? type, value;
        if
        :: type == MESSAGE -> held++
        :: type == FIN -> ended = true
#ifdef WITHOUT_NEEDING_FIN
        :: type == CLOSE -> lose_peer(OK)
#else
        :: type == CLOSE -> lose_peer((ended -> OK : value))
#endif
        fi;
        type = 0;
        value = 0 }
#ifdef WITHOUT_DRAINING_FIRST
    :: atomic { !stopped && LINKED && exited -> lose_peer(DIED) }
#else
    :: atomic { !stopped && LINKED && exited && len(kernel) + len(arrived) == 0 -> lose_peer(DIED) }
#endif
    :: atomic { !stopped && receiver != CLOSED && held > 0 && receives > 0 ->
        held--;
        receives--;
        received++;
        served = true;
        if
        :: LINKED -> back ! ACK, received
        :: receiver == ORPHANED && held == 0 -> end_receiver(receiver_status)
        :: else
        fi }
    :: atomic { !stopped && receiver == OPEN && PEER_IS_THROUGH -> enter(receiver, DRAINING) }
    :: atomic { !stopped && receiver == DRAINING -> enter(receiver, FINISHING) }
    :: atomic { !stopped && receiver == FINISHING ->
        back ! CLOSE, OK;
        end_receiver(OK) }
#ifndef WITHOUT_GIVING_UP
    :: atomic { !stopped && receiver == ORPHANED && receives == 0 &&
                (served || came_up_empty || stalls > 0 || !IS_WANTED) -> /* a check */
        stalls = (IS_WANTED -> 0 : stalls + 1);
        served = false;
        came_up_empty = false;
        if
        :: stalls == CHECKS -> end_receiver((receiver_status == OK -> ABORTED : receiver_status))
        :: else
        fi }
#endif
    :: receiver == CLOSED -> break
    od
}

/* It pauses by taking no step. One that wants no more messages waits for its final event. */
active proctype program()
{
    bool wants_messages = true;
    do
    :: atomic { !stopped && wants_messages && receives == 0 -> receives++ }
    :: atomic { !stopped && wants_messages -> wants_messages = false }
    :: atomic { !stopped && !wants_messages && !came_up_empty ->
        came_up_empty = true;
        ever_idle = ever_idle || held > 0 }
    :: atomic { receiver == CLOSED && exited ->
        assert(received == sent || ever_idle);
        assert(sender_status != OK || receiver_status == OK);
        break }
    od
}

active proctype debugger()
{
    stopped = true;
    stopped = false
}
